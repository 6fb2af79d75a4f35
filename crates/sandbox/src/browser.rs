//! Headless Chromium, driven through its protocol for developer tools.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{SinkExt, StreamExt};
use plimsoll_tools::Tool;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

use crate::{Process, Sandbox, free_port, until};

const DEADLINE: Duration = Duration::from_mins(1);

/// One tab, which can reach nothing but loopback.
pub struct Browser {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    calls: u64,
    /// The errors and warnings in its log: of scripts, of requests, and of the content security policy.
    pub complaints: Vec<String>,
    _process: Process,
}

impl Browser {
    /// Starts it with an empty page.
    pub async fn start(sandbox: &Sandbox) -> Result<Self> {
        let (port, mut command) = (free_port()?, Tool::CHROMIUM.command()?);
        command.args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--no-proxy-server",
            "--window-size=1280,900",
        ]);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.args([format!("--remote-debugging-port={port}"), format!("--user-data-dir=browser-{port}")]);
        command.arg("about:blank");
        let process = sandbox.spawn(command)?;
        let client = reqwest::Client::builder().no_proxy().build()?;
        let socket = until(async || {
            let tabs: Value =
                client.get(format!("http://127.0.0.1:{port}/json")).send().await?.text().await?.parse()?;
            Ok(connect_async(tabs[0]["webSocketDebuggerUrl"].as_str().with_context(|| process.log())?)
                .await?
                .0)
        });
        let mut browser = Self { socket: socket.await?, calls: 0, complaints: Vec::new(), _process: process };
        for domain in ["Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({})).await?;
        }
        Ok(browser)
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        self.socket
            .send(Message::text(json!({"id": self.calls, "method": method, "params": params}).to_string()))
            .await?;
        loop {
            let message =
                tokio::time::timeout(DEADLINE, self.socket.next()).await?.context("Chromium has gone")??;
            let mut message: Value = message.to_text()?.parse()?;
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{method}: {}", message["error"]);
                return Ok(message["result"].take());
            }
            let logs = ["Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"];
            if logs.iter().any(|event| message["method"] == *event) {
                self.complaints.push(message["params"].to_string());
            }
        }
    }

    /// The value of a JavaScript expression in the page, once that has settled.
    pub async fn evaluate(&mut self, expression: &str) -> Result<Value> {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut result = self.call("Runtime.evaluate", params).await?;
        ensure!(result["exceptionDetails"].is_null(), "{expression}: {}", result["result"]["description"]);
        Ok(result["result"]["value"].take())
    }

    /// Loads a page.
    pub async fn open(&mut self, url: &str) -> Result<()> {
        let result = self.call("Page.navigate", json!({"url": url})).await?;
        ensure!(result["errorText"].is_null(), "{url}: {}", result["errorText"]);
        let loaded = "new Promise(done => document.readyState == 'complete' ? done() : addEventListener('load', done))";
        self.evaluate(loaded).await.map(drop)
    }

    /// Waits until the first element that the selector matches holds this text, and returns all of its text.
    pub async fn shows(&mut self, selector: &str, text: &str) -> Result<String> {
        let read = format!(
            "document.readyState == 'complete' && document.querySelector({})?.innerText",
            json!(selector)
        );
        until(async || {
            let shown = self.evaluate(&read).await?;
            let holding = shown.as_str().filter(|shown| shown.contains(text));
            holding.map(String::from).with_context(|| format!("{selector} shows {shown}, and not {text:?}"))
        })
        .await
    }

    /// Clicks with the mouse on the first match of the selector that holds this text.
    pub async fn click(&mut self, selector: &str, text: &str) -> Result<()> {
        let find = format!(
            "{{ const it = [...document.querySelectorAll({})].find(it => it.innerText.includes({}));
               it.scrollIntoView({{block: 'center'}});
               const box = it.getClientRects()[0]; [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector),
            json!(text)
        );
        let point = until(async || self.evaluate(&find).await).await?;
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event).await?;
        }
        Ok(())
    }

    /// Presses a key: a character, or a name such as `Tab`, `Enter` or `ArrowRight`.
    pub async fn press(&mut self, key: &str) -> Result<()> {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ if key.len() == 1 => (0, key),
            _ => (0, ""),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    /// Takes the system to prefer `light` or `dark`, on a screen of this width.
    pub async fn emulate(&mut self, scheme: &str, width: u32) -> Result<()> {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.call("Emulation.setEmulatedMedia", features).await?;
        let screen = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen).await.map(drop)
    }
}
