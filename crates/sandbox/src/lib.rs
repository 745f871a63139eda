//! The Linux sandbox of donegate.
