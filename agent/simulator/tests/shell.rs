//! The shell's grammar and quoting.

use simulator::{Field, SHOP};

use crate::client::{Fixture, quoted};

#[test]
fn lines_run_as_sh_runs_them() {
    let fixture = Fixture::new();
    for (line, output) in [
        (r#"echo 'a  b' "c  d" e\ \ f"#, "a  b c  d e  f\n"),
        (r"printf '%s|' 'it'\''s' '' x", "it's||x|"),
        (r#"x='a  b'; printf '[%s]' $x "$x" ${x}c $unset"#, "[a][b][a  b][a][bc]"),
        (r#"echo "$(echo "in $(echo side)")" `echo tick` '$(no)' "\$no""#, "in side tick $(no) $no\n"),
        ("false; echo $?; true && echo yes || echo no; false && echo yes || echo no", "1\nyes\nno\n"),
        ("x=$(false); echo $?; ! false; echo $?", "1\n0\n"),
        ("nothing; echo $?", "/bin/sh: nothing: inaccessible or not found\n127\n"),
        ("cat /no 2>/dev/null; cat /no >/dev/null 2>&1; cat /no 2>&1 | grep -c such", "1\n"),
        ("printf 'a\\nb\\nc\\n' | grep -v b | tail -n 1 # comment", "c\n"),
        ("echo 5L2g5aW9 | base64 -d; echo 你好 | base64", "你好5L2g5aW9Cg==\n"),
        ("for n in 1 2; do if [ $n -eq 1 ]; then echo one; else echo other; fi; done", "one\nother\n"),
        ("{ echo a; echo b; } | wc -l; (exit 3); echo $?; sh -c 'echo in; exit 4'; echo $?", "2\n3\nin\n4\n"),
        (
            "f=/data/local/tmp/t; echo a >$f.1; echo b >>$f.1; mv $f.1 $f.2; cat $f.*; rm $f.*; ls $f.2",
            "a\nb\nls: /data/local/tmp/t.2: No such file or directory\n",
        ),
        ("echo x >/data/x", "/bin/sh: can't create /data/x: Permission denied\n"),
        ("echo late &", "late\n"),
        ("\"echo stripped\"", "stripped\n"),
        ("echo 'open", "/bin/sh: no closing quote\n"),
        (r#"echo "end\"; echo"#, "/bin/sh: no closing quote\n"),
        ("echo a (b)", "/bin/sh: syntax error: unexpected '('\n"),
        ("echo a; ; echo b", "/bin/sh: syntax error: unexpected ';'\n"),
        ("echo a &&", "/bin/sh: syntax error: unexpected EOF\n"),
        ("echo $(echo a", "/bin/sh: syntax error: unmatched '('\n"),
        ("echo a${secret:PIN}b", "ab\n"),
    ] {
        assert_eq!(fixture.sh(line), output, "{line}");
    }
    assert_eq!(fixture.sh(&"(".repeat(10_000)), "/bin/sh: syntax error: nested too deeply\n");
}

#[test]
fn single_quotes_deliver_any_text_and_double_quotes_do_not() {
    let fixture = Fixture::new();
    fixture.phone.launch(SHOP);
    fixture.tap("search");
    let typed = |argument: &str| {
        fixture.input("keyEvent 2072 2017");
        fixture.input("keyEvent 2055");
        fixture.sh(&format!("uitest uiInput text {argument}"));
        fixture.phone.field(Field::Search)
    };
    for text in ["pa$$word", "`date`", "end\\", "it's \"so\"", "$(echo x)", "两行\n😀", "a;b|c&d>e *"] {
        assert_eq!(typed(&quoted(text)), text);
    }
    assert!(typed("\"pa$$word\"").starts_with("pa9"));
    assert_eq!(typed("\"`echo ran`\""), "ran");
    assert_eq!(typed("\"end\\\""), "");
}
