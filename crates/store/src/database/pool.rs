//! Where statements run. Both engines take the same queries and give the same rows.

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyPool, Either, Execute, Executor, SqlStr, Transaction};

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

/// A transaction. Dropping it undoes it.
#[derive(Debug)]
pub enum Change {
    Sqlite(Transaction<'static, Any>),
    #[cfg(feature = "fleet")]
    Postgres(Transaction<'static, sqlx::Postgres>),
}

impl Pool {
    pub(super) async fn begin(&self) -> sqlx::Result<Box<Change>> {
        Ok(Box::new(match self {
            Self::Sqlite(pool) => Change::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
            #[cfg(feature = "fleet")]
            Self::Postgres(pool) => Change::Postgres(pool.begin_with(postgres::BEGIN).await?),
        }))
    }
}

impl Change {
    pub async fn commit(self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(change) => change.commit().await,
            #[cfg(feature = "fleet")]
            Self::Postgres(change) => change.commit().await,
        }
    }
}

impl<'c> Executor<'c> for &'c Pool {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Step>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        match self {
            Pool::Sqlite(pool) => pool.fetch_many(query),
            #[cfg(feature = "fleet")]
            Pool::Postgres(pool) => postgres::one_by_one(async move {
                let mut change = pool.begin_with(postgres::BEGIN).await?;
                let steps = postgres::perform(&mut change, query).await?;
                change.commit().await.map(|()| steps)
            }),
        }
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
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
        never_prepared()
    }
}

impl<'c> Executor<'c> for &'c mut Change {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Step>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        match self {
            Change::Sqlite(change) => (&mut **change).fetch_many(query),
            #[cfg(feature = "fleet")]
            Change::Postgres(change) => postgres::one_by_one(postgres::perform(change, query)),
        }
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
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
        never_prepared()
    }
}

/// Reads to the end, so that a statement which writes has been committed when its row is used.
fn first_row(
    rows: BoxStream<'_, sqlx::Result<AnyRow>>,
) -> BoxFuture<'_, sqlx::Result<Option<AnyRow>>> {
    rows.try_fold(None, |first: Option<AnyRow>, row| futures::future::ok(first.or(Some(row))))
        .boxed()
}

fn never_prepared<'e>() -> BoxFuture<'e, sqlx::Result<AnyStatement>> {
    let cause = "a pooler keeps no prepared statement for its client";
    futures::future::err(sqlx::Error::InvalidArgument(cause.into())).boxed()
}
