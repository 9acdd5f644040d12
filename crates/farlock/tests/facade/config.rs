use farlock::Config;
use serde_json::{from_value, json};

#[tokio::test]
async fn fields_win_over_the_url() {
    let config = json!({ "url": "memory:?lease=2s&label=url", "lease": "1m", "namespace": "shop" });
    let locks = from_value::<Config>(config).unwrap().connect().await.unwrap();
    let options = locks.options();
    assert_eq!((options.lease.as_secs(), &*options.namespace), (60, "shop"));
    assert_eq!(options.label.as_deref(), Some("url"));
}

#[test]
fn mistakes_are_errors_and_passwords_stay_out_of_debug() {
    let parse = from_value::<Config>;
    let error = parse(json!({ "url": "memory:", "leese": "1s" })).unwrap_err();
    assert!(error.to_string().contains("leese"));
    assert!(parse(json!({ "url": "memory:", "lease": 10 })).is_err());
    assert!(parse(json!({ "url": "memory:", "lease": "1ms" })).unwrap().connect_lazy().is_err());
    let config = parse(json!({ "url": "redis://:hunter2@127.0.0.1" })).unwrap();
    assert!(!format!("{config:?}").contains("hunter2"));
}
