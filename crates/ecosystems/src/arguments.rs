//! Reading a program's arguments.

use std::path::{Path, PathBuf};

use crate::files::normal;

/// The value of the first of these options, written as `-C dir` or `--directory=dir`.
pub(crate) fn value_of<'a>(arguments: &[&'a str], options: &[&str]) -> Option<&'a str> {
    let apart = arguments.windows(2).find(|pair| options.contains(&pair[0])).map(|pair| pair[1]);
    let joined =
        arguments.iter().filter_map(|it| it.split_once('=')).find(|it| options.contains(&it.0));
    apart.or(joined.map(|(_, value)| value))
}

/// The arguments that are not options, values of the `valued` options, or assignments.
pub(crate) fn operands<'a>(arguments: &[&'a str], valued: &[&str]) -> Vec<&'a str> {
    let with_previous =
        arguments.iter().take_while(|it| **it != "--").zip([&""].into_iter().chain(arguments));
    let plain = with_previous.filter(|(word, previous)| {
        !word.starts_with('-') && !word.contains('=') && !valued.contains(previous)
    });
    plain.map(|(word, _)| *word).collect()
}

/// The path that `word` names from `folder`, unless it is computed or leaves the repository.
pub(crate) fn within(folder: &Path, word: &str) -> Option<PathBuf> {
    let path = normal(&folder.join(word));
    (!word.contains('$') && path.is_relative() && !path.starts_with("..")).then_some(path)
}
