use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use donegate_testkit::damage::{damage, seeded};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    INITIAL_CAPACITY, LONGEST_MESSAGE, asynchronous, buffer_for, frame, receive, receive_async,
};
use crate::protocol::{
    Errno, FileReply, FileRequest, Plan, ProcessRequest, Ready, Step, StepError,
};
use crate::{Command, Ending, Entry, EntryKind, Host, NotStarted, Spec, plan};

fn messages() -> Vec<Vec<u8>> {
    let spec = Spec::new(Host::default(), "/project".into(), vec!["/base".into()], "/tmp/s".into());
    let command = Command::shell("ls 数据").env("A", "1").timeout(Duration::from_secs(5));
    let entry = Entry { name: "a.py".into(), kind: EntryKind::File, size: 300 };
    let frames = [
        frame(&plan::plan(&spec, true).unwrap()),
        frame(&Err::<Ready, _>(ErrorKind::NotFound).step("mount /usr")),
        frame(&ProcessRequest::Run { command, job: false }),
        frame(&Ending::NotStarted(NotStarted::Other("no".into()))),
        frame(&FileRequest::Write("a.py".into(), "pass\n".into())),
        frame(&Ok::<_, Errno>(FileReply::Entries(vec![entry; 3]))),
        frame(&Ok::<_, Errno>(FileReply::Part { bytes: "pass\n".into(), size: 5 })),
    ];
    frames.map(Result::unwrap).into()
}

/// Reads `bytes` as a `T`, at once and in two pieces.
fn check<T: Serialize + DeserializeOwned>(bytes: &[u8], cut: Index) {
    let outcome = |it: std::io::Result<T>| it.and_then(|it| frame(&it)).map_err(|it| it.kind());
    let (head, tail) = bytes.split_at(cut.index(bytes.len() + 1));
    let read = outcome(receive(bytes));
    assert_eq!(read, outcome(receive(head.chain(tail))));
    assert!(read.unwrap_or_default().len() <= bytes.len(), "more came out than went in");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..seeded() })]

    #[test]
    fn a_damaged_message_reads_alike_in_pieces_and_never_grows(
        message in select(messages()),
        damage in damage(), true_length: bool, cut: Index,
    ) {
        let mut bytes = damage.of(message);
        // Without a correct length, most cases would fail at the header and never reach the
        // decoder.
        if let Some((header, body)) = bytes.split_first_chunk_mut().filter(|_| true_length) {
            *header = (body.len() as u32).to_le_bytes();
        }
        check::<Plan>(&bytes, cut);
        check::<Result<Ready, StepError>>(&bytes, cut);
        check::<ProcessRequest>(&bytes, cut);
        check::<Ending>(&bytes, cut);
        check::<FileRequest>(&bytes, cut);
        check::<Result<FileReply, Errno>>(&bytes, cut);
    }
}

#[tokio::test]
async fn a_false_length_is_an_error_and_takes_no_room() {
    let longest = (LONGEST_MESSAGE as u32).to_le_bytes();
    assert_eq!(buffer_for(longest).unwrap().1.capacity(), INITIAL_CAPACITY);
    for (sent, expected) in [
        (u32::MAX.to_le_bytes().to_vec(), ErrorKind::FileTooLarge),
        // What has come would be a whole message.
        ([&longest[..], &[0]].concat(), ErrorKind::UnexpectedEof),
        // A list that claims 2⁶³ entries.
        ([&[10, 0, 0, 0][..], &[0x80; 9], &[1]].concat(), ErrorKind::Other),
    ] {
        assert_eq!(receive::<Vec<Entry>>(&sent[..]).unwrap_err().kind(), expected);
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(&sent).unwrap();
        drop(theirs);
        let received = receive_async::<Vec<Entry>>(&mut asynchronous(ours).unwrap()).await;
        assert_eq!(received.unwrap_err().kind(), expected);
    }
}

#[test]
fn a_message_past_the_limit_is_not_sent() {
    let error = frame(&"a".repeat(LONGEST_MESSAGE)).map(drop).unwrap_err();
    assert!(error.to_string().contains("over 256 MiB"), "{error}");
}
