//! `file send`, `file recv` and `install`. The client's packets are built byte by byte, as `hdc` builds them.

use std::io::Write;
use std::net::TcpStream;

use simulator::{InjectedFault, SHOP};

use crate::client::{Fixture, open, read_frame};

const CLOSE: u16 = 2;
const WAKE_UP: u16 = 12;
const FILE_INIT: u16 = 3000;
const FILE_CHECK: u16 = 3001;
const FILE_BEGIN: u16 = 3002;
const FILE_DATA: u16 = 3003;
const FILE_FINISH: u16 = 3004;
const FILE_MODE: u16 = 3006;
const APP_INIT: u16 = 3500;
const APP_CHECK: u16 = 3501;
const APP_BEGIN: u16 = 3502;
const APP_DATA: u16 = 3503;
const APP_FINISH: u16 = 3504;

fn varint(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn number_field(tag: u8, number: usize) -> Vec<u8> {
    [vec![tag << 3], varint(number)].concat()
}

fn text_field(tag: u8, text: &str) -> Vec<u8> {
    [vec![(tag << 3) | 2], varint(text.len()), text.into()].concat()
}

fn file_info(size: usize, destination: &str, name: &str) -> Vec<u8> {
    let fields = [
        number_field(1, size),
        text_field(5, destination),
        text_field(6, name),
        text_field(11, "/home/"),
        text_field(12, ""),
    ];
    fields.concat()
}

fn chunk(offset: usize, content: &[u8]) -> Vec<u8> {
    let size = content.len();
    let mut payload =
        [number_field(1, offset), number_field(2, 0), number_field(3, size), number_field(4, size)].concat();
    payload.resize(64, 0);
    payload.extend(content);
    payload
}

fn tar_entry(name: &str, content: &str) -> Vec<u8> {
    let mut entry = vec![0; 1024];
    entry[..name.len()].copy_from_slice(name.as_bytes());
    entry[124..135].copy_from_slice(format!("{:011o}", content.len()).as_bytes());
    entry[156] = b'0';
    entry[512..512 + content.len()].copy_from_slice(content.as_bytes());
    entry
}

/// Returns content that needs several chunks and holds every byte value.
fn large_content() -> Vec<u8> {
    (0..100_000u32).map(|index| (index % 257) as u8).collect()
}

struct Client(TcpStream);

impl Client {
    fn start(fixture: &Fixture, command: &str, arguments: &str) -> Self {
        Self(open(&fixture.simulator, "any", &format!("{command} remote -cwd \"/home/\" {arguments}")))
    }

    fn start_sending(fixture: &Fixture) -> Self {
        let mut client = Self::start(fixture, "file send", "a b");
        assert_eq!(client.expect(FILE_INIT), b"-cwd \"/home/\" a b");
        client.write(WAKE_UP, &[]);
        client
    }

    fn write(&mut self, code: u16, payload: &[u8]) {
        let length = payload.len() as u32 + 2;
        self.0.write_all(&[&length.to_be_bytes()[..], &code.to_le_bytes(), payload].concat()).unwrap();
    }

    fn expect(&mut self, code: u16) -> Vec<u8> {
        let frame = read_frame(&mut self.0).unwrap();
        assert_eq!(frame[..2], code.to_le_bytes(), "{}", String::from_utf8_lossy(&frame));
        frame[2..].to_vec()
    }

    fn send_file(&mut self, destination: &str, name: &str, content: &[u8]) {
        self.write(FILE_CHECK, &file_info(content.len(), destination, name));
        self.expect(FILE_BEGIN);
        for offset in (0..content.len().max(1)).step_by(40_000) {
            self.write(FILE_DATA, &chunk(offset, &content[offset..content.len().min(offset + 40_000)]));
        }
        assert_eq!(self.expect(FILE_FINISH), [1]);
    }

    fn expect_file(&mut self, destination: &str, name: &str, content: &[u8]) {
        assert_eq!(self.expect(FILE_CHECK), file_info(content.len(), destination, name));
        self.write(FILE_BEGIN, &[0; 8]);
        let mut offset = 0;
        loop {
            let payload = self.expect(FILE_DATA);
            let end = offset + payload.len() - 64;
            assert!(payload == chunk(offset, &content[offset..end]));
            offset = end;
            if offset == content.len() {
                break;
            }
        }
        self.write(FILE_FINISH, &[1]);
    }

    /// Sends a package, and returns what `bm` printed.
    fn install(&mut self, name: &str, content: &[u8]) -> String {
        self.write(APP_CHECK, &file_info(content.len(), "", name));
        self.expect(APP_BEGIN);
        self.write(APP_DATA, &chunk(0, content));
        let result = self.expect(APP_FINISH);
        assert_eq!(result[..2], [1, 1]);
        String::from_utf8(result[2..].to_vec()).unwrap()
    }

    /// Returns all the text that the server sends before it closes the connection.
    fn message(mut self) -> String {
        String::from_utf8(std::iter::from_fn(|| read_frame(&mut self.0)).flatten().collect()).unwrap()
    }
}

fn has_shop_version(fixture: &Fixture, version: &str) -> bool {
    fixture.sh(&format!("bm dump -n {SHOP}")).contains(&format!("\"versionName\": \"{version}\""))
}

#[test]
fn a_file_goes_to_the_phone_and_back_in_chunks() {
    let fixture = Fixture::new();
    let content = large_content();
    let mut client = Client::start_sending(&fixture);
    client.write(FILE_MODE, &number_field(1, 0o644));
    assert_eq!(client.expect(FILE_MODE), b"");
    client.send_file("/data/local/tmp", "图.bin", &content);
    client.write(FILE_FINISH, &[0]);
    assert!(client.message().starts_with("FileTransfer finish, Size:100000, File count = 1,"));
    assert!(fixture.phone.file("/data/local/tmp/图.bin").unwrap() == content);

    let mut client = Client::start(&fixture, "file recv", "/data/local/tmp/图.bin \"my copy\"");
    client.expect_file("my copy", "图.bin", &content);
    assert_eq!(client.expect(FILE_FINISH), [0]);
    assert_eq!(client.message(), "");
}

#[test]
fn a_folder_goes_into_an_existing_destination_and_becomes_a_missing_one() {
    let fixture = Fixture::new();
    for (destination, folder) in [("/data/local/tmp", "data"), ("/data/local/tmp/new", "new")] {
        let mut client = Client::start_sending(&fixture);
        client.send_file(destination, "data/a.txt", b"abc");
        client.send_file(destination, r"data\sub\empty", b"");
        client.write(FILE_FINISH, &[0]);
        assert!(client.message().starts_with("FileTransfer finish, Size:3, File count = 2,"));

        let mut client = Client::start(&fixture, "file recv", &format!("/data/local/tmp/{folder}/"));
        client.expect_file(".", &format!("{folder}/a.txt"), b"abc");
        client.expect_file(".", &format!("{folder}/sub/empty"), b"");
        assert_eq!(client.expect(FILE_FINISH), [0]);
    }
}

#[test]
fn a_send_that_cannot_work_ends_with_the_reason() {
    let fixture = Fixture::new();
    let check = |code: u16, payload: &[u8], reason: &str| {
        let mut client = Client::start_sending(&fixture);
        client.write(code, payload);
        assert_eq!(client.message().trim_end(), reason);
    };
    check(
        FILE_CHECK,
        &file_info(1, "/data/a", "a"),
        "[Fail]Error opening file: permission denied, path:/data/a",
    );
    check(
        FILE_CHECK,
        &file_info(1, "/data/local/tmp/agent.so", "a/b"),
        "[Fail]Not a directory, path:/data/local/tmp/agent.so",
    );
    check(FILE_CHECK, &text_field(12, "app"), "[Fail][E005101] Invalid bundle name: app");
    check(FILE_CHECK, &[0xff], "[Fail]The client sent a damaged file header");
    check(
        FILE_DATA,
        &[],
        "[Fail]The client sent packet 3003, which the simulator did not expect at this point",
    );
    check(CLOSE, &[1], "");

    let mut client = Client::start_sending(&fixture);
    client.write(FILE_CHECK, &file_info(9, "/data/local/tmp", "a"));
    client.expect(FILE_BEGIN);
    client.write(FILE_DATA, &chunk(5, b"late"));
    assert_eq!(client.message(), "[Fail]The client sent a damaged chunk of a file\r\n");
}

#[test]
fn a_receive_that_cannot_work_ends_with_the_reason() {
    let fixture = Fixture::new();
    for (arguments, reason) in [
        ("/no a", "Error opening file: no such file or directory, path:/no"),
        ("/data/log a", "Operation failed, because the source folder is empty."),
        ("-x a b", "Unknown file option: -x"),
        ("-b app a b", "[E005101] Invalid bundle name: app"),
        ("", "There is no local and remote path"),
    ] {
        assert_eq!(Client::start(&fixture, "file recv", arguments).message(), format!("[Fail]{reason}\r\n"));
    }
}

#[test]
fn unplugging_the_phone_ends_a_transfer() {
    let fixture = Fixture::new();
    let client = Client::start_sending(&fixture);
    fixture.phone.unplug();
    assert_eq!(client.message(), "");
}

#[test]
fn the_client_installs_packages_and_folders_one_after_another() {
    let fixture = Fixture::new();
    let mut client = Client::start(&fixture, "install", "-r a.hap");
    assert_eq!(client.expect(APP_INIT), b"-cwd \"/home/\" -r a.hap");
    client.write(WAKE_UP, &[]);
    assert_eq!(client.install("x1.hap", b"version=1.5.0"), "install bundle successfully. ");
    assert!(client.install("x2.hap", b"PK").contains(" code:9568320 "));
    fixture.phone.inject(
        "bm install",
        1,
        InjectedFault::Answer { output: "error: no space\n".into(), status: 0 },
    );
    assert_eq!(client.install("x3.hap", b"version=9.0.0"), "error: no space ");
    assert!(has_shop_version(&fixture, "1.5.0"));

    let archive = [tar_entry("a/old.hap", "version=0.1.0"), tar_entry("entry.hap", "version=2.0.0")].concat();
    assert_eq!(client.install("x4.tar", &archive), "install bundle successfully. ");
    client.write(CLOSE, &[1]);
    assert_eq!(client.message(), "");
    assert!(has_shop_version(&fixture, "2.0.0"));
    assert_eq!(fixture.sh("ls /data/local/tmp"), "agent.so\n");
}

#[test]
fn the_server_installs_from_its_own_computer() {
    let fixture = Fixture::new();
    let folder = tempfile::tempdir().unwrap();
    let install =
        |path: &str| fixture.hdc(&format!("install -cwd \"{}\" -r {path}", folder.path().display()));
    for (path, version) in [("shop.hap", "1.5.0"), (".", "1.6.0")] {
        std::fs::write(folder.path().join("shop.hap"), format!("version={version}")).unwrap();
        assert!(install(path).ends_with(" msg:install bundle successfully. \r\nAppMod finish\r\n"));
        assert!(has_shop_version(&fixture, version));
    }
    assert!(install("missing.hap").starts_with("[Fail]Error opening file: no such file or directory"));
    assert_eq!(install("notes.txt"), "[Fail][E006001] Not any installation package was found\r\n");
}
