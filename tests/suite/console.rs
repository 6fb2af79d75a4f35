//! The console's guards, and what it shows when something is away. The demo's test walks through its pages.

use anyhow::{Result, ensure};
use plimsoll_sandbox::objects::{With, node, pod};
use plimsoll_sandbox::{Browser, Cli, Sandbox, until};
use reqwest::{Client, Method};
use serde_json::json;

use crate::support::{Suite, ensure_holds, on};

#[tokio::test]
async fn it_answers_only_to_its_own_url_and_only_shows() -> Result<()> {
    let (sandbox, cli) = (Sandbox::new()?, Cli::new("none"));
    let ((_console, url), (_other, other_url)) = (cli.console(&sandbox).await?, cli.console(&sandbox).await?);
    let (origin, token) = url.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
    assert!(token.len() == 32 && !other_url.contains(token), "{url} and {other_url}");
    let (client, host) = (Client::builder().no_proxy().build()?, origin.trim_start_matches("http://"));
    let localhost = host.replace("127.0.0.1", "localhost");
    for (method, path, host, status) in [
        (Method::GET, format!("/{token}/console.css"), host, 200),
        (Method::GET, format!("/{token}/console.js"), &localhost, 200),
        // It has no cluster.
        (Method::GET, format!("/{token}/"), host, 503),
        (Method::GET, format!("/{token}/node?name=..%2Fsecrets"), host, 404),
        (Method::GET, format!("/{token}/"), "example.invalid", 403),
        (Method::GET, "/".into(), host, 403),
        (Method::GET, "/console.css".into(), host, 403),
        (Method::GET, format!("/{}/", &token[1..]), host, 403),
        (Method::POST, format!("/{token}/"), host, 405),
    ] {
        let response = client.request(method, format!("{origin}{path}")).header("host", host).send().await?;
        assert_eq!(response.status(), status, "{path} at {host}");
        let policy = response.headers()["content-security-policy"].to_str()?;
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        assert_eq!(response.headers()["referrer-policy"], "no-referrer");
    }
    ensure_holds(&cli.run("console --addr 192.0.2.1:0").await?.stderr, "only on loopback")
}

#[tokio::test]
async fn a_page_stays_live_keeps_names_as_text_and_says_how_old_it_is_while_the_scheduler_is_away()
-> Result<()> {
    const HOSTILE: &str = "\"><img src=x onerror=alert(1)>&name=x";
    let suite = Suite::start("").await?;
    suite.steady_node("a", 0.2).await?;
    let owner = json!({"apiVersion": "example.invalid/v1", "kind": "Thing", "name": HOSTILE, "uid": "1", "controller": true});
    let owned = pod("odd", "1").with(json!({"metadata": {"ownerReferences": [owner]}}));
    suite.cluster.create_all([on("a", owned), pod("wide", "9")]).await?;
    let mut scheduler = suite.scheduler(1).await?;
    let cli = suite.cli(&scheduler).with("PLIMSOLL_TRACE_URL", "javascript:alert(1)//");
    let (mut console, url) = cli.console(&suite.cluster.sandbox).await?;
    let mut browser = Browser::start(&suite.cluster.sandbox).await?;

    browser.open(&format!("{url}node?name=a")).await?;
    browser.click("#pods a", HOSTILE).await?;
    browser.shows("h1", HOSTILE).await?;
    browser.shows(".answer", "has 1 pod on a").await?;
    browser.open(&format!("{url}decisions?q=%22%3E%3Cimg%20src%3Dx%3E")).await?;
    browser.shows("main", "\"><img src=x>").await?;
    browser.open(&format!("{url}decisions")).await?;
    browser.shows("#waiting", "default/wide").await?;
    assert_eq!(
        browser.evaluate("document.querySelectorAll('main img, [href^=javascript]').length").await?,
        0
    );

    browser.open(&url).await?;
    browser.evaluate("document.querySelector('.tile').focus()").await?;
    suite.steady_node("b", 0.9).await?;
    browser.shows(".tile.hot", "cpu average 90.0% > 65%").await?;
    assert_eq!(browser.evaluate("document.activeElement.querySelector('.name').innerText").await?, "a");
    scheduler.process.kill();
    let trouble = browser.shows("main .trouble", "These figures are").await?;
    assert!(trouble.contains("scheduler"), "{trouble}");
    browser.shows(".tile.hot", "90.0%").await?;
    scheduler.restart().await?;
    until(async || {
        ensure!(
            browser.evaluate("document.querySelector('main .trouble') === null").await? == true,
            "it is still old"
        );
        Ok(())
    })
    .await?;

    // So many nodes are squares, of which one in each zone takes a Tab.
    suite.cluster.create_all((0..120).map(|index| node(&format!("n{index:03}")))).await?;
    browser.shows(".answer", "120 have no load data").await?;
    browser.evaluate("document.querySelector('.dense a:not([tabindex])').focus()").await?;
    browser.press("ArrowRight").await?;
    browser.press("Enter").await?;
    browser.shows("h1", "Node b").await?;
    assert_eq!(browser.complaints, [""; 0]);
    console.kill();
    browser.shows("#lost:not([hidden])", "has stopped answering").await.map(drop)
}
