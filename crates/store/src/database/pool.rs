//! One sqlx executor for both engines, which take the same queries and return the same rows.

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyPool, Either, Execute, Executor, SqlStr};

#[cfg(feature = "fleet")]
use super::postgres;

/// A row, or the count of rows that a statement changed.
pub(super) type Step = Either<AnyQueryResult, AnyRow>;

/// Each statement is committed by itself.
#[derive(Clone, Debug)]
pub enum Pool {
    Sqlite(AnyPool),
    #[cfg(feature = "fleet")]
    Postgres(sqlx::PgPool),
}

#[derive(Debug)]
pub enum Transaction {
    Sqlite(sqlx::Transaction<'static, Any>),
    #[cfg(feature = "fleet")]
    Postgres(sqlx::Transaction<'static, sqlx::Postgres>),
}

impl Pool {
    pub(super) async fn begin(&self) -> sqlx::Result<Box<Transaction>> {
        Ok(Box::new(match self {
            Self::Sqlite(pool) => Transaction::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
            #[cfg(feature = "fleet")]
            Self::Postgres(pool) => Transaction::Postgres(pool.begin_with(postgres::BEGIN).await?),
        }))
    }
}

impl Transaction {
    pub async fn commit(self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(tx) => tx.commit().await,
            #[cfg(feature = "fleet")]
            Self::Postgres(tx) => tx.commit().await,
        }
    }
}

/// The methods that both executors derive from `fetch_many`.
macro_rules! derived_methods {
    () => {
        fn fetch_optional<'e, 'q: 'e, E>(
            self,
            query: E,
        ) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
        where
            'c: 'e,
            E: 'q + Execute<'q, Any>,
        {
            first_row(self.fetch(query))
        }

        fn prepare_with<'e>(
            self,
            _: SqlStr,
            _: &'e [AnyTypeInfo],
        ) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
        where
            'c: 'e,
        {
            let cause = "a pooler keeps no prepared statement for its client";
            futures::future::err(sqlx::Error::InvalidArgument(cause.into())).boxed()
        }
    };
}

impl<'c> Executor<'c> for &'c Pool {
    type Database = Any;
    derived_methods!();

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Step>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        match self {
            Pool::Sqlite(pool) => pool.fetch_many(query),
            #[cfg(feature = "fleet")]
            Pool::Postgres(pool) => postgres::one_by_one(async move {
                let mut tx = pool.begin_with(postgres::BEGIN).await?;
                let steps = postgres::perform(&mut tx, query).await?;
                tx.commit().await.map(|()| steps)
            }),
        }
    }
}

impl<'c> Executor<'c> for &'c mut Transaction {
    type Database = Any;
    derived_methods!();

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Step>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        match self {
            Transaction::Sqlite(tx) => (&mut **tx).fetch_many(query),
            #[cfg(feature = "fleet")]
            Transaction::Postgres(tx) => postgres::one_by_one(postgres::perform(tx, query)),
        }
    }
}

/// Reads to the end, so that a statement which writes has been committed when its row is used.
fn first_row(
    rows: BoxStream<'_, sqlx::Result<AnyRow>>,
) -> BoxFuture<'_, sqlx::Result<Option<AnyRow>>> {
    rows.try_fold(None, |first: Option<AnyRow>, row| futures::future::ok(first.or(Some(row))))
        .boxed()
}
