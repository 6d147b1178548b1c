mod decode;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use self::decode::decode;
use super::*;

fn stream(payloads: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for payload in payloads {
        encode(payload, &mut bytes);
    }
    bytes.extend(format!("{COMPLETION}\n").bytes());
    bytes
}

fn payloads() -> impl Strategy<Value = Vec<Vec<u8>>> {
    vec(vec(any::<u8>(), 0..200), 0..8)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_split_gives_the_payloads(payloads in payloads(), size in 1..400usize, crlf: bool) {
        let text = String::from_utf8(stream(&payloads)).unwrap();
        let text = if crlf { text.replace('\n', "\r\n") } else { text };
        prop_assert_eq!(decode(text.as_bytes(), size, 200), (payloads, Ok(())));
    }

    #[test]
    fn a_truncated_stream_never_finishes(payloads in payloads(), size in 1..400usize, cut: Index) {
        let bytes = stream(&payloads);
        let (seen, end) = decode(&bytes[..cut.index(bytes.len())], size, 200);
        prop_assert!(payloads.starts_with(&seen));
        prop_assert!(matches!(end, Err(BadFrame::Cut | BadFrame::Incomplete)));
    }

    #[test]
    fn corruption_is_refused_or_canonical(payloads in payloads(), size in 1..400usize, at: Index, byte: u8) {
        let mut bytes = stream(&payloads);
        *at.get_mut(&mut bytes) = byte;
        let (seen, end) = decode(&bytes, size, 200);
        prop_assert_eq!(&(seen.clone(), end), &decode(&bytes, bytes.len(), 200));
        if end.is_ok() && byte != b'\r' {
            prop_assert_eq!(stream(&seen), bytes);
        }
    }
}

#[test]
fn each_fault_has_its_name() {
    let cases = [
        ("QQ\n", BadFrame::Invalid),
        ("QR==\n", BadFrame::Invalid),
        ("Q Q==\n", BadFrame::Invalid),
        ("QUJDREU=\n", BadFrame::Oversized(4)),
        ("AAAAAAAAAAAAAAAAAAAAAAAAAAAA", BadFrame::Oversized(4)),
        ("!spawnkeep-complete!\n\n", BadFrame::AfterCompletion),
        ("QQ==", BadFrame::Cut),
        ("QUJDRA==\n", BadFrame::Incomplete),
    ];
    for (text, error) in cases {
        assert_eq!(decode(text.as_bytes(), 3, 4).1, Err(error), "{text:?}");
    }
}
