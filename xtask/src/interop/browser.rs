//! Headless Chromium, driven by its DevTools protocol over a pair of pipes.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

const ANSWER_LIMIT: Duration = Duration::from_secs(60);
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync";

/// One tab. Dropping it ends the browser.
pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
}

impl Browser {
    /// `folder` gets the browser's profile and its log.
    pub fn start(folder: &Path) -> Result<Self> {
        let mut command = Command::new("sh");
        // Chromium listens on descriptor 3 and answers on 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"]).args(FLAGS.split_whitespace());
        command.arg(format!("--user-data-dir={}", folder.join("chromium").display())).env("HOME", folder);
        if rustix::process::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        let log = File::create(folder.join("chromium.log"))?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn()?;
        let answers = BufReader::new(child.stdout.take().context("no pipe")?);
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let mut parsed = answers.split(0).map_while(|message| serde_json::from_slice(&message.ok()?).ok());
            parsed.try_for_each(|message| sender.send(message))
        });

        let mut browser = Self { child, messages, session: None, calls: 0, events: Vec::new() };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let tab = tab.context("this case needs `chromium` on PATH; see chromium.log")?;
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}))?;
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Network", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}))?;
        }
        Ok(browser)
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Result<Value> {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.child.stdin.as_ref().context("no pipe")?.write_all(format!("{request}\0").as_bytes())?;
        let answer = self.wait_for(|message| message["id"] == request["id"]).context(method.to_owned())?;
        ensure!(answer["error"].is_null(), "{method}: {}", answer["error"]);
        Ok(answer["result"].clone())
    }

    /// Returns once the page has loaded.
    pub fn open(&mut self, page: &Path) -> Result<()> {
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", page.display())}))?;
        let loaded = |message: &Value| message["method"] == "Page.loadEventFired";
        if !self.events.iter().any(loaded) {
            self.wait_for(loaded)?;
        }
        Ok(())
    }

    pub fn evaluate(&mut self, expression: &str) -> Result<Value> {
        let answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))?;
        ensure!(answer["exceptionDetails"].is_null(), "{expression}: {}", answer["exceptionDetails"]);
        Ok(answer["result"]["value"].clone())
    }

    /// Presses the keys one by one.
    pub fn type_text(&mut self, text: &str) -> Result<()> {
        for key in text.chars() {
            self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key, "text": key}))?;
            self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}))?;
        }
        Ok(())
    }

    /// The parameters of each such event since the page was opened.
    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }

    fn wait_for(&mut self, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        loop {
            let message = self.messages.recv_timeout(ANSWER_LIMIT).context("no answer from the browser")?;
            if wanted(&message) {
                return Ok(message);
            }
            self.events.push(message);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = None;
        // An orderly end takes the browser's own children along. The rest fails only if it is gone already.
        if self.call("Browser.close", json!({})).is_err() {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}
