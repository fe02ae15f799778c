//! Targets for parsers that can be called directly. What one prints, it must read back.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use coracle_model::cron::Schedule;
use coracle_model::json::{self, Json};
use coracle_model::selector::{FieldSelector, Selector};
use coracle_model::time::{self, Timestamp};
use coracle_model::{Indexes, Quantity, schema};
use coracle_server::protobuf;
use coracle_server::spdy::{Decoder, Encoder};
use jiff::tz::TimeZone;

pub fn text(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let schedule = text.parse::<Schedule>().inspect(|schedule| {
        let (now, zone) = (Timestamp::from_second(1_800_000_000).unwrap(), TimeZone::get("America/Havana").unwrap());
        assert!(schedule.next(now, &zone).is_none_or(|next| next > now));
    });
    let indexes = Indexes::parse(&text, 1000).inspect(|indexes| {
        assert_eq!(Indexes::parse(&indexes.to_string(), 1000).unwrap().count(), indexes.count());
    });
    [
        prints_stably::<Quantity>(&text),
        prints_stably::<Selector>(&text),
        text.parse::<FieldSelector>().is_ok(),
        time::parse_duration(&text).is_ok(),
        json::parse_noting_repeats(input).is_ok(),
        schedule.is_ok(),
        indexes.is_ok(),
    ]
    .contains(&true)
}

fn prints_stably<T: Display + FromStr<Err: Debug>>(text: &str) -> bool {
    let reprinted = |value: T| value.to_string().parse::<T>().unwrap().to_string();
    text.parse().map(reprinted).inspect(|printed| assert_eq!(&reprinted(printed.parse().unwrap()), printed)).is_ok()
}

pub fn protobuf(input: &[u8]) -> bool {
    let Ok(mut object) = protobuf::decode(input) else { return false };
    let Some(message) = schema::message_for(object["apiVersion"].text(), object["kind"].text()) else { return false };
    schema::conform(message, &mut object).is_ok()
        && protobuf::encode(&object).inspect(|bytes| drop(protobuf::decode(bytes).unwrap())).is_ok()
}

pub fn spdy(input: &[u8]) -> bool {
    let (mut decoder, mut encoder) = (Decoder::default(), Encoder::default());
    input.chunks(61).all(|chunk| {
        decoder.push(chunk);
        std::iter::from_fn(|| decoder.pop().transpose()).all(|frame| frame.is_ok_and(|it| encoder.encode(&it).is_ok()))
    })
}
