//! `coracle report`, and its page in a real browser.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Case, browser::Browser, cases, expect, kubectl::Kubectl};
use crate::sandbox::Sandbox;

pub(super) const CASES: &[Case] = cases![the_page_works_in_a_browser, a_truncated_file_is_refused_with_its_place];

const HOSTILE: &str = "</pre></script><script>window.hacked=1</script><img src=x onerror=window.hacked=1>";

fn junit(checkout: &str) -> String {
    format!(
        "<testsuite name='shop'>
           <testcase name='the cart fills'/>
           <testcase name='the cart empties'><skipped/></testcase>
           <testcase name='checkout'>{checkout}</testcase>
           <testcase name='delivery {}'>
             <failure><![CDATA[{HOSTILE}]]></failure>
             <system-out><![CDATA[STEP: pack\nparcel packed\nSTEP: ship\nparcel lost\n{HOSTILE}]]></system-out>
           </testcase>
         </testsuite>",
        HOSTILE.replace('<', "&lt;"),
    )
}

async fn the_page_works_in_a_browser(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    fs::write(sandbox.folder().join("1.xml"), junit("<failure message='no till'/>"))?;
    fs::write(sandbox.folder().join("2.xml"), junit(""))?;
    let printed = sandbox.spawn("report 1.xml 2.xml --out site")?.finish().await?.success()?;
    expect::mentions(&printed, &["2.xml: 1 failed, 2 passed, 1 skipped", "site/index.html"])?;

    let page = sandbox.folder().join("site/index.html");
    let browser = &mut Browser::start(sandbox.folder())?;
    browser.open(&page)?;
    hostile_text_is_only_text(browser)?;
    both_colour_schemes_apply(browser)?;
    a_phone_needs_no_sideways_scrolling(browser)?;
    a_cell_of_the_grid_unfolds_its_failure(browser)?;
    the_filters_filter(browser)?;

    let requests = browser.events("Network.requestWillBeSent");
    ensure!(requests.len() == 1, "the page should need only itself: {requests:?}");
    let complaints = [browser.events("Log.entryAdded"), browser.events("Runtime.exceptionThrown")].concat();
    ensure!(complaints.is_empty(), "the browser complained: {complaints:?}");
    the_policy_stops_any_other_script(browser)
}

fn gives(browser: &mut Browser, expression: &str, expected: Value) -> Result<()> {
    let value = browser.evaluate(expression)?;
    ensure!(value == expected, "expected {expected} from `{expression}`, got {value}");
    Ok(())
}

/// An expression for the texts of the visible elements that match `selector`.
fn visible(selector: &str) -> String {
    format!(
        "[...document.querySelectorAll('{selector}')].filter(e => e.checkVisibility()).map(e => e.textContent.trim())"
    )
}

fn hostile_text_is_only_text(browser: &mut Browser) -> Result<()> {
    gives(browser, &visible(".failure pre"), json!([HOSTILE]))?;
    gives(browser, "['hacked' in window, document.scripts.length, document.images.length]", json!([false, 1, 0]))
}

fn the_policy_stops_any_other_script(browser: &mut Browser) -> Result<()> {
    let inject = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.hacked=1'}))";
    gives(browser, &format!("{inject}; 'hacked' in window"), json!(false))
}

fn both_colour_schemes_apply(browser: &mut Browser) -> Result<()> {
    let bright =
        "['backgroundColor', 'color'].map(name => getComputedStyle(document.body)[name].match(/\\d+/)[0] > 127)";
    for (scheme, expected) in [("dark", [false, true]), ("light", [true, false])] {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.call("Emulation.setEmulatedMedia", json!({"features": features}))?;
        gives(browser, bright, json!(expected))?;
    }
    Ok(())
}

fn a_phone_needs_no_sideways_scrolling(browser: &mut Browser) -> Result<()> {
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true});
    browser.call("Emulation.setDeviceMetricsOverride", phone)?;
    gives(browser, "document.documentElement.scrollWidth", json!(360))
}

fn a_cell_of_the_grid_unfolds_its_failure(browser: &mut Browser) -> Result<()> {
    gives(browser, &visible(".grid .tag"), json!(["always failing", "flaky"]))?;
    browser.evaluate("document.querySelector('.grid tr:has(.tag.flaky) a').click()")?;
    gives(browser, &visible(".failure pre"), json!([HOSTILE, "no till"]))
}

fn the_filters_filter(browser: &mut Browser) -> Result<()> {
    browser.evaluate("document.querySelector('.card input').focus()")?;
    browser.type_text("LOST parcel")?;
    gives(browser, &visible(".line"), json!(["parcel lost"]))?;

    browser.evaluate("document.activeElement.blur()")?;
    browser.type_text("/cart")?;
    gives(browser, &visible(".test .name"), json!(["the cart fills", "the cart fills", "the cart empties"]))?;
    browser.type_text("wheel")?;
    gives(browser, &visible(".test"), json!([]))?;

    browser.evaluate("document.execCommand('selectAll'); document.execCommand('delete')")?;
    gives(browser, &format!("{}.length", visible(".card")), json!(3))
}

async fn a_truncated_file_is_refused_with_its_place(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    fs::write(sandbox.folder().join("junit.xml"), "<testsuite>\n<testcase name='a'>")?;
    let printed = sandbox.spawn("report junit.xml --out site")?.finish().await?.failure()?;
    ensure!(!sandbox.folder().join("site").exists(), "a refused report left a folder");
    expect::mentions(&printed, &["junit.xml:2:20", "truncated"])
}
