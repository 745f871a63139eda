//! The Python grammar keeps its open indentations in a buffer of fixed size, and aborts the process
//! when they overflow it, which takes at least 384 levels. Python itself allows 100.

use std::collections::BTreeSet;

const MAX_WIDTHS: usize = 300;

/// Each open indentation is wider than the last, so there are no more of them than there are
/// widths. Those are measured as the grammar does it, which ends a comment at a zero byte too.
pub(super) fn is_safe_to_parse(code: &[u8]) -> bool {
    let (mut widths, mut width) = (BTreeSet::new(), 0_usize);
    for line in code.split(|byte| matches!(byte, b'\n' | 0)) {
        let indent = line.iter().take_while(|byte| b" \t\r\x0c".contains(byte)).count();
        width = line[..indent].iter().fold(width, |width, byte| match byte {
            b' ' => width + 1,
            b'\t' => width + 8,
            _ => 0,
        });
        if !matches!(&line[indent..], b"\\" | b"\\\r") {
            widths.insert(std::mem::take(&mut width));
        }
    }
    widths.len() <= MAX_WIDTHS
}
