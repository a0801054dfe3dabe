//! Tests reading the screen: settling, the three modes, and layout reads that fail.

use std::time::Duration;

use device::{AnnotationOptions, CaptureOptions, Device, PerceptionMode, ScreenCapture, Size};
use events::Point;
use simulator::{DumpFault, InjectedFault, PhoneOptions, SETTINGS};

use crate::support::{Fixture, capture, options, settings, shell_only};

#[tokio::test]
async fn chinese_text_split_across_frames_is_read_by_either_route() {
    for settings in [settings(), shell_only()] {
        let fixture = Fixture::with(PhoneOptions::default(), settings).await;
        let text = fixture.screen().await.text;
        assert!(text.contains("设置") && !text.contains('\u{fffd}'), "{text}");
    }
}

#[tokio::test]
async fn an_unreadable_dump_is_an_error_and_not_an_empty_screen() {
    for fault in [DumpFault::Fails, DumpFault::Truncated, DumpFault::Empty] {
        let fixture = Fixture::with(PhoneOptions::default(), shell_only()).await;
        fixture.phone.switch(|switches| switches.dump_fault = Some(fault));
        assert!(!capture(&fixture.device, &options(PerceptionMode::A11y)).await.unwrap_err().is_lost());
    }
}

#[tokio::test]
async fn a_read_that_fails_once_is_repeated() {
    let fixture = Fixture::with(PhoneOptions::default(), shell_only()).await;
    for tool in ["dumpLayout", "snapshot_display"] {
        fixture.phone.inject(tool, 1, InjectedFault::Answer { output: "error: busy\n".into(), status: 1 });
    }
    assert!(capture(&fixture.device, &options(PerceptionMode::Both)).await.unwrap().picture.is_some());
}

#[tokio::test]
async fn a_page_is_read_once_it_has_stopped_sliding() {
    let fixture = Fixture::new().await;
    fixture.phone.switch(|switches| {
        switches.transition_captures = 4;
        switches.clock = Some("09:41".into());
    });
    fixture.tap("Settings").await;
    let first = capture(&fixture.device, &options(PerceptionMode::A11y)).await.unwrap();
    assert_eq!((first.perception.app.as_deref(), first.snapshot.moving), (Some(SETTINGS), false));
    let reads = fixture.ops().len();
    assert_eq!(first.perception.text, fixture.screen().await.text);
    assert_eq!(fixture.ops().len(), reads + 1, "with no action since, one read is enough");
}

#[tokio::test]
async fn a_screen_that_never_settles_is_returned_as_it_is() {
    let fixture = Fixture::new().await;
    fixture.phone.switch(|switches| switches.transition_captures = 40);
    fixture.tap("Settings").await;
    let mut options = options(PerceptionMode::A11y);
    options.settle.limit = Duration::from_nanos(1);
    let capture = capture(&fixture.device, &options).await.unwrap();
    assert!(capture.snapshot.moving && capture.perception.text.contains("Moving:"));
}

#[tokio::test]
async fn a11y_mode_takes_no_screenshot_unless_asked() {
    let fixture = Fixture::new().await;
    assert_eq!(
        capture(&fixture.device, &options(PerceptionMode::A11y)).await.unwrap().snapshot.screenshot,
        None
    );
    assert!(!fixture.phone.state().shell_lines.iter().any(|line| line.contains("snapshot_display")));
    let recorded = capture(
        &fixture.device,
        &CaptureOptions { always_screenshot: true, ..options(PerceptionMode::A11y) },
    )
    .await
    .unwrap();
    assert!(recorded.snapshot.screenshot.is_some() && recorded.picture.is_none());
}

#[tokio::test]
async fn a_large_screen_is_scaled_and_a_models_coordinates_are_scaled_back() {
    let fixture = Fixture::with(PhoneOptions { scale: 2, ..PhoneOptions::default() }, settings()).await;
    let ScreenCapture { perception, picture, .. } =
        capture(&fixture.device, &options(PerceptionMode::Screenshot)).await.unwrap();
    let picture = picture.unwrap();
    assert_eq!((perception.size, picture.size), (Size::new(1080, 2340), Size::new(724, 1568)));
    assert_eq!(image::load_from_memory(&picture.jpeg).unwrap().height(), 1568);
    assert!(perception.text.contains("Screen: 724x1568\n") && !perception.text.contains("1. "));
    assert!(!perception.elements.elements.is_empty());
    assert_eq!(perception.to_device(362.0, 784.0), Ok(Point::new(540, 1170)));
    assert!(perception.to_device(800.0, 10.0).is_err());
}

#[tokio::test]
async fn boxes_are_drawn_on_the_elements_that_the_settings_allow() {
    let fixture = Fixture::new().await;
    fixture.phone.launch(SETTINGS);
    let snapshot = fixture.device.snapshot(true, Default::default()).await.unwrap();
    let is_boxed = |annotation| {
        let capture = ScreenCapture::of(
            snapshot.clone(),
            &CaptureOptions { annotation, ..options(PerceptionMode::Both) },
        )
        .unwrap();
        let row = capture
            .perception
            .elements
            .elements
            .iter()
            .find(|element| element.depth == 1 && element.clickable);
        let (bounds, image) =
            (row.unwrap().bounds, image::load_from_memory(&capture.picture.unwrap().jpeg).unwrap());
        image.into_luma8().get_pixel(bounds.left as u32 + 40, bounds.top as u32).0[0] < 170
    };
    assert!(is_boxed(AnnotationOptions::default()));
    assert!(!is_boxed(AnnotationOptions { max_depth: 1, min_size: 15 }));
    assert!(!is_boxed(AnnotationOptions { max_depth: 0, min_size: 400 }));
}
