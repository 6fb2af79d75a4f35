// Keeps a page live, and adds what HTML lacks: a theme switch, search as you type, and arrow keys.
// Every page works without it.

(() => {
  const root = document.documentElement;
  // This runs before the page is drawn, so that it never flashes in the other theme.
  root.dataset.theme = localStorage.getItem("theme") ?? "";

  /** When the figures that are shown were read, by this browser's clock. */
  let readAt = Date.now();
  let isPaused = false;
  let timer = 0;
  /** Counts requests, so that a late answer does not replace a newer one. */
  let turn = 0;

  /**
   * @param {string} id
   * @returns {HTMLElement}
   */
  function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
  }

  /**
   * Makes a node like another by changing only what differs, so that focus, selection and scrolling stay.
   * @param {Node} shown
   * @param {Node} fresh
   * @returns {void}
   */
  function mend(shown, fresh) {
    if (shown.isEqualNode(fresh)) return;
    if (!(shown instanceof Element && fresh instanceof Element)) {
      shown.nodeValue = fresh.nodeValue;
      return;
    }
    for (const name of shown.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
    }
    const [old, wanted] = [[...shown.childNodes], [...fresh.childNodes]];
    for (const [index, child] of wanted.entries()) {
      const own = old[index];
      if (!own) shown.append(child);
      else if (own.nodeName === child.nodeName) mend(own, child);
      else own.replaceWith(child);
    }
    for (const child of old.slice(wanted.length)) child.remove();
  }

  /** @returns {Promise<void>} */
  async function refresh() {
    const [own, began] = [++turn, performance.now()];
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(120_000) });
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("main");
      if (own !== turn) return;
      byId("lost").hidden = fresh !== null;
      if (fresh) {
        mend(byId("main"), fresh);
        noteAge();
      }
    } catch {
      byId("lost").hidden = false;
    }
    // A page that is slow to make is asked for less often.
    schedule(5 * (performance.now() - began));
  }

  /**
   * @param {number} least The milliseconds to wait, if that is longer than the page asks for.
   * @returns {void}
   */
  function schedule(least) {
    clearTimeout(timer);
    if (isPaused || document.hidden) return;
    const every = 1000 * Number(byId("main").dataset.every);
    timer = setTimeout(refresh, Math.max(every, Math.min(least, 2 * every + 10_000)));
  }

  /** @returns {void} */
  function noteAge() {
    readAt = Date.now() - 1000 * Number(byId("main").dataset.age);
    showAge();
  }

  /** @returns {void} */
  function showAge() {
    const seconds = Math.round((Date.now() - readAt) / 1000);
    const age = seconds < 120 ? `${seconds}s` : `${Math.floor(seconds / 60)}m`;
    byId("age").textContent = Number.isNaN(seconds) ? "" : `Read ${age} ago`;
  }

  /** @returns {boolean} */
  function isDark() {
    return root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  }

  /**
   * @param {string} id
   * @param {() => string} label
   * @param {() => void} act
   * @returns {void}
   */
  function button(id, label, act) {
    const element = byId(id);
    element.hidden = false;
    element.textContent = label();
    element.addEventListener("click", () => {
      act();
      element.textContent = label();
    });
  }

  /**
   * The tile that an arrow key leads to. Up and down go by what is drawn, and then on to the next zone.
   * @param {HTMLElement} tile
   * @param {string} key
   * @returns {HTMLElement | undefined}
   */
  function neighbour(tile, key) {
    const all = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".tiles > a")]);
    const index = all.indexOf(tile);
    const onward = key === "ArrowRight" || key === "ArrowDown" ? all.slice(index + 1) : all.slice(0, index).reverse();
    if (key === "ArrowLeft" || key === "ArrowRight") return onward[0];
    return onward.find((other) => other.parentNode !== tile.parentNode || other.offsetLeft === tile.offsetLeft);
  }

  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (!(target instanceof HTMLElement) || event.altKey || event.ctrlKey || event.metaKey) return;
    /** @type {HTMLElement | null | undefined} */
    let next;
    if (key.startsWith("Arrow") && target.matches(".tiles > a")) next = neighbour(target, key);
    else if (key === "/" && !target.matches("input")) next = document.querySelector("input");
    if (next) {
      event.preventDefault();
      next.focus();
    }
  });

  document.addEventListener("input", ({ target }) => {
    const form = target instanceof Element ? target.closest("form") : null;
    if (!form) return;
    const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
    history.replaceState(null, "", `?${new URLSearchParams(fields)}`);
    clearTimeout(timer);
    timer = setTimeout(refresh, 250);
  });

  document.addEventListener("visibilitychange", () => {
    if (!document.hidden && !isPaused) void refresh();
  });

  document.addEventListener("DOMContentLoaded", () => {
    button(
      "theme",
      () => (isDark() ? "Light theme" : "Dark theme"),
      () => {
        root.dataset.theme = isDark() ? "light" : "dark";
        localStorage.setItem("theme", root.dataset.theme);
      },
    );
    button(
      "pause",
      () => (isPaused ? "Resume" : "Pause"),
      () => {
        isPaused = !isPaused;
        schedule(0);
      },
    );
    noteAge();
    setInterval(showAge, 1000);
    schedule(0);
  });
})();
