use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};

use super::*;

fn sample() -> RecordBatch {
    let texts = |values: [Option<&str>; 3]| Arc::new(StringArray::from(values.to_vec())) as ArrayRef;
    let long_goal = "打开设置，然后关闭蓝牙，再回到桌面并且锁定屏幕";
    RecordBatch::try_from_iter([
        ("run_id", texts([Some("an-id-that-is-too-long-but-is-never-cut"), Some("b"), Some("c")])),
        ("steps", Arc::new(Int64Array::from(vec![Some(-3), Some(120), None]))),
        ("goal", texts([Some(long_goal), Some("=1\u{1b}[2J"), None])),
    ])
    .unwrap()
}

fn write(format: OutputFormat, terminal_width: Option<usize>, batches: &[RecordBatch]) -> String {
    let mut out = Vec::new();
    let mut writer = ResultWriter::new(format, &mut out, terminal_width);
    writer.begin(&sample().schema()).unwrap();
    for batch in batches {
        writer.rows(batch).unwrap();
    }
    writer.finish().unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn a_table_aligns_wide_characters_and_escapes_control_characters() {
    insta::assert_snapshot!(write(OutputFormat::Table, None, &[sample()]));
}

#[test]
fn a_narrow_terminal_shortens_texts_but_not_ids() {
    insta::assert_snapshot!(write(OutputFormat::Table, Some(60), &[sample()]));
}

#[test]
fn a_table_has_one_header_whatever_its_length() {
    assert_eq!(write(OutputFormat::Table, None, &[]), "run_id  steps  goal\n──────  ─────  ────\n");
    let long = write(OutputFormat::Table, None, &vec![sample(); 1000]);
    assert_eq!((long.lines().count(), long.matches("run_id").count()), (3002, 1));
}

#[test]
fn csv_escapes_formulas_but_not_negative_numbers() {
    let csv = write(OutputFormat::Csv, None, &[sample()]);
    assert!(csv.contains(",-3,") && csv.ends_with("b,120,'=1\u{1b}[2J\nc,,\n"), "{csv}");
}

#[test]
fn a_grid_keeps_the_first_rows_and_counts_all() {
    let mut grid = ResultPreview::with_max_rows(4);
    for _ in 0..3 {
        grid.rows(&sample()).unwrap();
    }
    assert_eq!((grid.rows.len(), grid.total_rows, &grid.rows[2][1]), (4, 9, &None));
}

#[test]
fn a_grid_cuts_long_texts_and_stops_keeping_rows_when_it_is_full() {
    let texts = Arc::new(StringArray::from(vec!["字".repeat(6000); 100])) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("text", texts)]).unwrap();
    let mut grid = ResultPreview::with_max_rows(2000);
    for _ in 0..20 {
        grid.rows(&batch).unwrap();
    }
    assert_eq!(grid.rows[0], [Some("字".repeat(5000) + "…")]);
    assert_eq!((grid.rows.len(), grid.total_rows), (1117, 2000));
}
