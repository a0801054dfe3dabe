//! Packing, signing, verifying and installing.

use std::io::Write;

use serde_json::json;
use zip::write::SimpleFileOptions;

use crate::support::{Output, Sandbox, assert_has, files_under, read, unzipped, write};

const PACKAGE: &str = "hello-1.0.0.skill";

fn author() -> Sandbox {
    let author = Sandbox::new();
    author.skill("hello", json!({}), r#"result '{"said":"hello"}'"#);
    write(author.path("skills/hello/.env"), "KEY=private");
    author.run(&["skill", "pack", "hello"]).exits(0);
    author.run(&["skill", "sign", PACKAGE]).exits(0);
    author
}

fn public_key(author: &Sandbox) -> String {
    read(&files_under(&author.home().join(".config/harmonyrun/trusted_keys"))[0])
}

#[test]
fn a_package_is_used_only_while_it_matches_a_trusted_public_key() {
    let (author, user) = (author(), Sandbox::new());
    assert_eq!(unzipped(&author.path(PACKAGE)).keys().collect::<Vec<_>>(), ["main.sh", "skill.yaml"]);
    let (package, sound) = (user.path(PACKAGE), std::fs::read(author.path(PACKAGE)).unwrap());
    let refuses = |said: &str| {
        ["verify", "install"]
            .iter()
            .for_each(|command| assert_has(&user.run(&["skill", command, PACKAGE]).exits(2).stderr, said))
    };
    write(&package, &sound);
    refuses("it is not signed");
    write(
        package.with_added_extension("minisig"),
        read(author.path(PACKAGE).with_added_extension("minisig")).replace('\n', "\r\n"),
    );
    refuses("is not trusted");
    write(user.path("张三.pub"), format!("\u{feff}{}", public_key(&author)));
    user.run(&["skill", "trust", "张三.pub"]).exits(0);
    write(&package, [&sound[..60], &[sound[60] ^ 1], &sound[61..]].concat());
    refuses("altered since it was signed");
    user.run(&["skill", "run", "hello"]).exits(2);

    write(&package, &sound);
    assert_eq!(user.run(&["skill", "verify", PACKAGE]).exits(0).stdout, "hello@1.0.0, signed by 张三\n");
    user.run(&["skill", "install", PACKAGE]).exits(0);
    assert_has(&user.run(&["skill", "list"]).exits(0).stdout, "signed by 张三");
    assert_eq!(user.run(&["skill", "run", "hello"]).output(), json!({"said": "hello"}));

    let folder = user.home().join(".config/harmonyrun");
    write(folder.join("skills/hello@1.0.0/main.sh"), "echo mine");
    assert_has(&user.run(&["skill", "run", "hello"]).exits(2).stderr, "its main.sh has been altered");
    user.run(&["skill", "install", PACKAGE]).exits(0);
    write(folder.join("skills/hello@1.0.0/json.py"), "");
    assert_has(&user.run(&["skill", "run", "hello"]).exits(2).stderr, "json.py has been added");
    user.run(&["skill", "install", PACKAGE]).exits(0);
    user.run(&["skill", "run", "hello"]).exits(0);
    std::fs::remove_file(folder.join("trusted_keys/张三.pub")).unwrap();
    assert_has(&user.run(&["skill", "run", "hello"]).exits(2).stderr, "is not trusted");
}

#[test]
fn versions_lie_side_by_side_and_none_is_replaced_unasked() {
    let author = author();
    let publish = |version: &str, script: &str, options: &[&str]| {
        author.skill("hello", json!({"version": version}), &format!("result '{{\"said\":\"{script}\"}}'"));
        author.run(&["skill", "pack", "skills/hello", "-o", "p.skill"]).exits(0);
        author.run(&["skill", "sign", "p.skill"]).exits(0);
        author.run(&[&["skill", "install", "p.skill"], options].concat())
    };
    for version in ["1.9.0", "1.10.0", "2.0.0"] {
        publish(version, version, &[]).exits(0);
    }
    assert_has(&publish("2.0.0", "other", &[]).exits(2).stderr, "--force");
    publish("2.0.0", "mended", &["--force"]).exits(0);
    std::fs::remove_dir_all(author.path("skills")).unwrap();
    for (wanted, said) in [("hello", "mended"), ("hello@^1", "1.10.0"), ("hello@1.9.0", "1.9.0")] {
        assert_eq!(author.run(&["skill", "run", wanted]).output()["said"], said);
    }
}

#[test]
fn even_a_signed_package_cannot_write_outside_its_folder_or_lack_its_contract() {
    let author = author();
    let outside = author.path("outside");
    for (name, said) in [
        ("../outside", "outside the skill's folder"),
        (outside.to_str().unwrap(), "outside the skill's folder"),
        ("link", "is a link"),
        ("main.sh", "skill.yaml"),
    ] {
        let mut zip = zip::ZipWriter::new(std::fs::File::create(author.path("bad.skill")).unwrap());
        if name == "link" {
            zip.add_symlink(name, outside.to_str().unwrap(), SimpleFileOptions::default()).unwrap();
        } else {
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(b"x").unwrap();
        }
        zip.finish().unwrap();
        author.run(&["skill", "sign", "bad.skill"]).exits(0);
        assert_has(&author.run(&["skill", "install", "bad.skill"]).exits(2).stderr, said);
        assert!(
            !outside.exists()
                && author.home().join(".config/harmonyrun/skills").read_dir().unwrap().next().is_none()
        );
    }
}

#[test]
#[ignore = "needs minisign"]
fn minisign_takes_our_signatures_and_we_take_its_keys_and_signatures() {
    let author = author();
    let minisign = |arguments: &[&str]| {
        Output::from(
            std::process::Command::new("minisign")
                .args(arguments)
                .current_dir(author.path(""))
                .output()
                .unwrap(),
        )
        .exits(0)
    };
    write(author.path("ours.pub"), public_key(&author));
    minisign(&["-V", "-m", PACKAGE, "-p", "ours.pub"]);
    minisign(&["-G", "-W", "-p", "theirs.pub", "-s", "theirs.key"]);
    minisign(&["-S", "-m", PACKAGE, "-s", "theirs.key"]);
    author.run(&["skill", "trust", "theirs.pub"]).exits(0);
    assert_has(&author.run(&["skill", "verify", PACKAGE]).exits(0).stdout, "signed by theirs");
    author.run(&["skill", "sign", PACKAGE, "--key", "theirs.key"]).exits(0);
    minisign(&["-V", "-m", PACKAGE, "-p", "theirs.pub"]);
}
