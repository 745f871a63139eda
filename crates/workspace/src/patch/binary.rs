//! The blocks of a `GIT binary patch`: zlib data in lines of base 85, whole or as a delta.
//!
//! They are decoded here and not by the patch parser, which puts no bound on their size.

use std::io::{self, Write};

use bstr::ByteSlice;
use diffy::binary::{BinaryBlock, BinaryBlockKind};

use crate::limits::MAX_CHANGED_BYTES;

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The first character of a line says how many bytes it holds, from 1.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const LIMIT: usize = MAX_CHANGED_BYTES as usize;

pub(super) fn write_literal(content: &[u8], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "literal {}", content.len())?;
    for bytes in miniz_oxide::deflate::compress_to_vec_zlib(content, 3).chunks(LENGTHS.len()) {
        let mut line = vec![LENGTHS[bytes.len() - 1]];
        for group in bytes.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let word = u32::from_be_bytes(word);
            let digit = |place| DIGITS[(word / 85u32.pow(place) % 85) as usize];
            line.extend([4, 3, 2, 1, 0].map(digit));
        }
        line.push(b'\n');
        out.write_all(&line)?;
    }
    writeln!(out)
}

/// What the block makes of `old`. `None` if it is damaged, too large, or meant for another file.
pub(super) fn apply(block: &BinaryBlock, old: &[u8]) -> Option<Vec<u8>> {
    let mut packed = Vec::new();
    for line in block.data.data.lines().filter(|line| !line.is_empty()) {
        let end = packed.len() + LENGTHS.find_byte(line[0])? + 1;
        for group in line[1..].chunks(5) {
            let add = |word: u32, digit: &u8| {
                word.checked_mul(85)?.checked_add(DIGITS.find_byte(*digit)? as u32)
            };
            packed.extend(group.iter().try_fold(0, add)?.to_be_bytes());
        }
        packed.truncate(end);
    }
    let data = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&packed, LIMIT).ok()?;
    match block.kind {
        _ if data.len() as u64 != block.data.size => None,
        BinaryBlockKind::Literal => Some(data),
        BinaryBlockKind::Delta => apply_delta(&data, old),
    }
}

/// A delta is two sizes, then instructions to copy a range of the old file or to insert bytes.
fn apply_delta(mut delta: &[u8], old: &[u8]) -> Option<Vec<u8>> {
    let (old_size, new_size) = (size(&mut delta)?, size(&mut delta)?);
    if old_size != old.len() || new_size > LIMIT {
        return None;
    }
    let mut new = Vec::new();
    while let Some(&order) = delta.split_off_first() {
        let bytes = if order & 0x80 == 0 {
            delta.split_off(..usize::from(order))?
        } else {
            let start = sparse_number(&mut delta, order & 0xf)?;
            let length = sparse_number(&mut delta, order >> 4 & 7)?;
            old.get(start..)?.get(..if length == 0 { 0x10000 } else { length })?
        };
        new.extend((new.len() + bytes.len() <= new_size).then_some(bytes)?);
    }
    (new.len() == new_size).then_some(new)
}

/// Reads a varint: seven bits a byte, lowest first.
fn size(delta: &mut &[u8]) -> Option<usize> {
    let bytes = delta.split_off(..=delta.iter().take(5).position(|byte| byte & 0x80 == 0)?)?;
    Some(bytes.iter().rfold(0, |size, byte| size << 7 | usize::from(byte & 0x7f)))
}

/// A little-endian number of which only the bytes that `mask` marks are written.
fn sparse_number(delta: &mut &[u8], mask: u8) -> Option<usize> {
    let mut places = (0..4).filter(|place| mask >> place & 1 == 1);
    places.try_fold(0, |number, place| {
        Some(number | usize::from(*delta.split_off_first()?) << (8 * place))
    })
}
