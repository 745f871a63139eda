//! A shell script as a flat list of commands, for callers that follow it to the files it names.

use super::script::{Part, parts_of_script};
use super::word::Word;

#[derive(Debug, Default)]
pub struct ShellScript {
    /// In the order written. Wrappers such as `env` and `sh -c` are replaced by what they run.
    pub commands: Vec<SimpleCommand>,
    /// Whether it has a pipe, a substitution or a redirection other than `2>&1`.
    pub redirects: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct SimpleCommand {
    /// The program and its arguments, without quotes. Empty for a `for` or a `[ … ]`.
    pub words: Vec<String>,
    /// The targets of its redirections, or the words of the `for` or `[ … ]`.
    pub other_words: Vec<String>,
}

impl ShellScript {
    /// What stands in a word for a folder that is known only at run time, as in `"$HERE/x"`.
    pub const COMPUTED_FOLDER: &str = "${_}/";

    /// Gives what can be read of a script with errors. A very large one is read line by line.
    pub fn parse(source: &str) -> Self {
        let mut parts = parts_of_script(source);
        if parts.iter().any(|part| matches!(part, Part::TooLarge(_))) {
            parts = source.lines().flat_map(parts_of_script).collect();
        }
        let texts = |words: Vec<Word>| words.into_iter().map(|word| word.text).collect::<Vec<_>>();
        let (mut commands, mut redirects) = (Vec::<SimpleCommand>::new(), false);
        for part in parts {
            redirects |= matches!(part, Part::Redirection(_));
            let (words, other_words) = match (part, commands.last_mut()) {
                (Part::Redirection(targets), Some(last)) => {
                    last.other_words.extend(texts(targets));
                    continue;
                }
                (Part::Program(words), _) => (texts(words), Vec::new()),
                (Part::Wrapper(words), _) if runs_computed_file(&words) => {
                    (texts(words), Vec::new())
                }
                (Part::Operands(words) | Part::Redirection(words), _) => (Vec::new(), texts(words)),
                _ => continue,
            };
            commands.push(SimpleCommand { words, other_words });
        }
        Self { commands, redirects }
    }
}

/// Policy cannot tell what `sh "$HERE/x"` runs, but a caller may find the file.
fn runs_computed_file(words: &[Word]) -> bool {
    let is_file = |word: &Word| {
        word.text.starts_with(ShellScript::COMPUTED_FOLDER)
            || (word.computed && !word.text.contains(' '))
    };
    words.first().is_some_and(|it| it.text.ends_with("sh")) && words.iter().any(is_file)
}
