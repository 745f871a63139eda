//! What each error means to a caller that only reports it.

use donegate_store::blobs::BlobError;

use super::{
    ApplyError, CaptureError, CheckoutError, GitError, OpenError, PatchError, SnapshotError,
    StorageError,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The caller named something that cannot be used.
    WrongCall,
    /// The object store is out of reach. The same call may succeed later.
    Outage,
    /// The user has edited a file that an apply would change.
    Conflict,
    /// A change set is over the size limits.
    TooLarge,
    /// A git command failed, as it does on objects that a partial clone lacks.
    Git,
    Other,
}

/// The error of any operation, reduced to its message and its kind.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct WorkspaceError {
    pub kind: ErrorKind,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

/// Lets `?` convert every operation's error to a type that implements `From<WorkspaceError>`.
#[macro_export]
macro_rules! from_workspace_errors {
    ($to:ty) => {
        $crate::from_workspace_errors!($to: StorageError, GitError, CaptureError, OpenError);
        $crate::from_workspace_errors!($to: SnapshotError, PatchError, CheckoutError, ApplyError);
    };
    ($to:ty: $($from:ident),+) => {$(
        impl From<$crate::$from> for $to {
            fn from(error: $crate::$from) -> Self {
                $crate::WorkspaceError::from(error).into()
            }
        }
    )+};
}

/// Gives each error type its `kind`, and the conversions that `?` needs.
macro_rules! kinds {
    ($($error:ident { $($variant:pat => $kind:expr,)+ })+) => {$(
        impl $error {
            fn kind(&self) -> ErrorKind {
                match self { $($variant => $kind,)+ _ => ErrorKind::Other }
            }
        }

        impl From<$error> for WorkspaceError {
            fn from(error: $error) -> Self {
                Self { kind: error.kind(), cause: error.into() }
            }
        }

        impl From<BlobError> for $error {
            fn from(error: BlobError) -> Self {
                StorageError::Blob(error).into()
            }
        }
    )+};
}

kinds! {
    StorageError {
        Self::Blob(BlobError::Unavailable { .. }) => ErrorKind::Outage,
    }
    GitError {
        Self::NoRepository(_) | Self::UnknownRef(_) => ErrorKind::WrongCall,
        Self::Failed { .. } => ErrorKind::Git,
        Self::TooLarge(_) => ErrorKind::TooLarge,
        Self::Storage(error) => error.kind(),
    }
    CaptureError {
        Self::Source { .. } | Self::SourceIsHome(_) => ErrorKind::WrongCall,
        Self::SourceTooLarge(_) => ErrorKind::WrongCall,
        Self::TooLarge(_) => ErrorKind::TooLarge,
        Self::Git(error) => error.kind(),
        Self::Checkout(error) => error.kind(),
        Self::Open(error) => error.kind(),
        Self::Storage(error) => error.kind(),
    }
    OpenError {
        Self::StoreSecret(_) => ErrorKind::WrongCall,
        Self::Storage(error) => error.kind(),
    }
    SnapshotError {
        Self::TooLarge(_) => ErrorKind::TooLarge,
        Self::Storage(error) => error.kind(),
    }
    PatchError {
        Self::Invalid(_) => ErrorKind::WrongCall,
        Self::TooLarge(_) => ErrorKind::TooLarge,
        Self::Storage(error) => error.kind(),
    }
    CheckoutError {
        Self::NotEmpty(_) => ErrorKind::WrongCall,
        Self::Storage(error) => error.kind(),
    }
    ApplyError {
        Self::Source { .. } => ErrorKind::WrongCall,
        Self::Conflict { .. } => ErrorKind::Conflict,
        Self::Git(error) => error.kind(),
        Self::Storage(error) => error.kind(),
    }
}
