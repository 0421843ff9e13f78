// What every page shares: the URL, elements that Dash does not build, and the watch on the server.
// Users' text only ever becomes a text node. Dash loads these files in the order of their names.
window.agmr = (() => {
  const WATCH_MS = 2000;
  const byId = (id) => document.getElementById(id);
  const setProps = (id, props) => window.dash_clientside.set_props(id, props);
  const callbacks = {};
  window.dash_clientside = Object.assign(window.dash_clientside || {}, { agmr: callbacks });

  // Changes within a page replace the address, so that Back leaves the page.
  function keep(changes) {
    const query = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries(changes)) {
      if (value === null || value === undefined || value === "") query.delete(name);
      else query.set(name, value);
    }
    history.replaceState(history.state, "", query.size ? `/?${query}` : "/");
  }

  function go(address) {
    if (location.href === new URL(address, location).href) return setProps("view", { data: callbacks.navigate() });
    history.pushState({}, "", address);
    window.dispatchEvent(new CustomEvent("_dashprivate_pushstate"));
    window.scrollTo(0, 0);
  }

  function make(tag, attributes = {}, children = []) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  }

  // A tree is what `node` makes in widgets.py.
  const build = (tree) => (typeof tree === "string" ? tree : make(tree[0], tree[1], tree[2].map(build)));

  // Dash may call back before React has put the element on the page.
  function once(id, then, tries = 120) {
    if (byId(id)) then(byId(id));
    else if (tries) requestAnimationFrame(() => once(id, then, tries - 1));
  }

  function fill(element, trees) {
    const focused = element.contains(document.activeElement) && document.activeElement.id;
    const folds = () => [...element.querySelectorAll("details[data-key]")];
    const open = new Map(folds().map((fold) => [fold.dataset.key, fold.open]));
    element.replaceChildren(...trees.map(build));
    for (const fold of folds()) fold.open = open.get(fold.dataset.key) ?? fold.open;
    if (focused) byId(focused)?.focus({ preventScroll: true });
  }

  Object.assign(callbacks, {
    navigate() {
      setProps("awaited", { data: null });
      return { search: location.search, at: Date.now() };
    },
    follow(onward) {
      if (onward) go(onward.address);
    },
    plant({ id, nodes }) {
      once(id, (element) => {
        fill(element, nodes);
        element.dispatchEvent(new Event("planted", { bubbles: true }));
      });
      return window.dash_clientside.no_update;
    },
  });

  document.addEventListener("click", (event) => {
    for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
    const sent = event.target.closest?.("[data-send]")?.dataset.send;
    if (!sent) return;
    const [store, data] = JSON.parse(sent);
    const text = event.target.closest(".form")?.querySelector("textarea").value;
    setProps(store, { data: { ...data, text, at: Date.now() } }); // the time makes a second press count
  });

  // A fold with an address fetches its contents when it first opens. `toggle` does not bubble.
  async function load({ target: fold }) {
    if (!fold.open || !fold.dataset.load || fold.children.length > 1) return;
    const body = fold.appendChild(make("div", { class: "loaded" }, ["Reading…"]));
    const response = await fetch(fold.dataset.load).catch(() => null);
    if (response?.ok) return fill(body, await response.json());
    body.remove();
    fold.open = false;
  }
  document.addEventListener("toggle", load, true);

  addEventListener("focus", () => byId("files") && setProps("returned", { data: Date.now() }));

  async function watch() {
    const lost = await fetch("/data/alive").then((response) => !response.ok, () => true);
    if (lost !== document.body.classList.contains("lost")) {
      document.body.classList.toggle("lost", lost);
      setProps("poll", { disabled: lost });
      if (!lost) setProps("changed", { data: Date.now() });
    }
    setTimeout(watch, WATCH_MS);
  }
  setTimeout(watch, WATCH_MS);

  return { byId, setProps, callbacks, keep, go, make, fill, once };
})();
