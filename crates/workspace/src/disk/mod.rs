//! File system primitives. Nothing here knows about bases or runs.

pub(crate) mod copy;
pub(crate) mod folder;
mod lock;
pub(crate) mod paths;
mod record;
pub mod remove;
mod write;

pub(crate) use folder::{Folder, Stamp, hand_over, make_opaque, present, white_out};
pub(crate) use lock::Lock;
pub(crate) use paths::{PathMap, raw};
pub(crate) use record::{FORMAT, decode, encode, load, names, paths_in, save, save_unsynced};
pub(crate) use write::{
    Scratch, create_file, make_folder, make_private, publish, random_name, set_modified, sync_disk,
    sync_folder, write_readable,
};
