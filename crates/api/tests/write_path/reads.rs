use coracle_api::{EventType, ListOptions, Selection};
use coracle_model::Resource;
use coracle_model::json::Json;

use super::*;

#[tokio::test]
async fn pages_of_a_selection_add_up_to_it() {
    let client = start(Outside::default()).await;
    for number in 0..7 {
        config_map(&client, &format!("name: m{number}, labels: {{rest: '{}'}}", number % 2)).await.unwrap();
    }
    let request = client.request(&Resource::CONFIG_MAPS.key("default", "")).unwrap();
    let selection = Selection::parse(&request.kind, "rest=0", "metadata.name!=m2").unwrap();
    let mut options = ListOptions { limit: Some(2), ..ListOptions::default() };
    for expected in [&["m0", "m4"][..], &["m6"]] {
        let page = client.api().list(&request, &selection, &options).unwrap();
        assert_eq!(page.objects.iter().map(|map| map.name()).collect::<Vec<_>>(), expected);
        options.continuation = page.continuation;
    }
    assert_eq!(options.continuation, None);
}

#[tokio::test]
async fn a_watch_sees_an_object_enter_and_leave_its_selection() {
    let client = start(Outside::default()).await;
    let map = config_map(&client, "name: a").await.unwrap();
    let request = client.request(&map.key).unwrap();
    let mut watch =
        client.api().watch(&request, Selection::parse(&request.kind, "n in (1,2)", "").unwrap(), map.revision);
    let mut revisions = Vec::new();
    for value in ["1", "2", "3", "4"] {
        revisions
            .push(client.edit(&map, |map| map.at("metadata").at("labels").set("n", value)).await.unwrap().revision);
    }
    let events: Vec<_> =
        watch.next().await.unwrap().unwrap().into_iter().map(|(event, map)| (event, map.revision)).collect();
    assert_eq!(
        events,
        [EventType::Added, EventType::Modified, EventType::Deleted].into_iter().zip(revisions).collect::<Vec<_>>()
    );
}
