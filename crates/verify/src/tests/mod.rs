//! What must hold of every reader and every scanner, whatever it is given.

mod readers;
mod scanners;
