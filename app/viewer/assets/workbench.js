// The episode page's upper half: the controls and the selected cell live in the URL, and the server answers to it.
(() => {
  const { byId, callbacks, fill, go, keep, make } = window.agmr;
  const ZOOM = 1.5;
  const UNSAID = { sort: "file", layer: "attention", scale: "raw", steps: "measured" };
  const LOOKING = ["scale", "layer", "sort", "heads"];
  const LISTED = "agmr listed"; // the ids that the list's filter left, newest first
  const asked = {}; // the number of the latest request of each kind, since answers may overtake each other
  let matrix = null;
  let cell = null; // {segment, step}
  let detailed = false; // whether the inspector's details are open

  function controls() {
    const values = {};
    for (const { name, value, type, checked } of document.querySelectorAll("#controls-bar [name]")) {
      if (checked || !["radio", "checkbox"].includes(type)) values[name] = name in values ? `${values[name]},${value}` : value;
    }
    const [ticked, all] = [":checked", ""].map((state) => document.querySelectorAll(`#heads input${state}`).length);
    return { ...values, heads: ticked && ticked < all ? values.heads : "" };
  }

  async function load(kind, then) {
    const [number, page] = [(asked[kind] = (asked[kind] ?? 0) + 1), byId("transcript-pane")];
    const query = new URLSearchParams({ episode: byId("bench").firstChild.dataset.episode, ...controls(), ...cell });
    const response = await fetch(`/data/${kind}?${query}`).catch(() => null); // base.js tells of a lost server
    const answer = response && (await (response.ok ? response.json() : response.text()));
    if (!response || number !== asked[kind] || !page.isConnected) return;
    if (response.ok) then(answer);
    else page.replaceChildren(make("p", { class: "problem", role: "alert" }, [answer]));
  }

  // The downloads hold what is on screen. Newer and Older keep the way of looking, and the list's filter.
  function relink() {
    for (const link of document.querySelectorAll("#exports a")) {
      const address = new URL(link.href);
      for (const [name, value] of Object.entries({ ...controls(), step: cell?.step ?? "" })) address.searchParams.set(name, value);
      link.href = address;
    }
    const [query, listed] = [new URLSearchParams(location.search), JSON.parse(sessionStorage.getItem(LISTED)) ?? []];
    const [at, looking] = [listed.indexOf(query.get("episode")), [...query].filter(([name]) => LOOKING.includes(name))];
    for (const link of document.querySelectorAll("#steppers a")) {
      const episode = at < 0 ? link.dataset.episode : listed[at + (link.id === "older" ? 1 : -1)];
      const title = at < 0 ? "" : `This is ${at + 1} of the ${listed.length} that the list's filter leaves`;
      Object.assign(link, { hidden: !episode, title, href: `/?${new URLSearchParams([["episode", episode], ...looking])}` });
    }
  }

  function refresh(reveal) {
    const [view, ticked] = [controls(), document.querySelectorAll("#heads :checked")];
    relink();
    for (const box of ticked) box.disabled = ticked.length === 1; // with no head there would be no matrix
    byId("heads").firstChild.textContent = !view.heads ? "Heads" : ticked[1] ? `${ticked.length} heads` : `Head ${view.heads}`;
    inspect();
    load("matrix", (data) => {
      matrix.show(data);
      matrix.place(cell, reveal);
      byId("legend").replaceChildren(...matrix.legend());
      byId("meaning").textContent = data.meaning;
      fill(byId("key"), data.key);
      fill(byId("offer"), data.offer);
      byId("fold").hidden = !matrix.headings.length;
      for (const [kind, one, many] of [["failed", "failed", "failed"], ["breaches", "breach", "breaches"]]) {
        const count = data[kind].length;
        byId(`jump-${kind}`).hidden = !count;
        byId(`jump-${kind}`).querySelector("span").textContent = ` ${count} ${count === 1 ? one : many} `;
      }
      markTranscript();
    });
  }

  function select(changes) {
    cell = { ...cell, ...changes };
    keep(cell);
    matrix.place(cell);
    relink();
    markTranscript();
    inspect();
  }

  function inspect() {
    load("cell", (trees) => {
      detailed = byId("inspector").querySelector("details")?.open ?? detailed;
      fill(byId("inspector"), trees);
      byId("inspector").querySelector("details")?.toggleAttribute("open", detailed);
    });
    const finding = byId("found")?.querySelector(`[data-finding="${cell.step}"]`);
    if (finding) byId("found").scrollTop = finding.offsetTop;
  }

  function markTranscript() {
    const [pane, found] = [byId("transcript-pane"), matrix?.data && new Set(matrix.data.found)];
    pane.classList.toggle("searched", Boolean(controls().find));
    for (const item of pane.querySelectorAll(".step")) {
      const step = +item.dataset.step;
      item.hidden = found ? !found.has(step) && step !== cell.step : false;
      if (!cell) item.classList.add("selected");
    }
    const item = cell && pane.querySelector(`[data-step="${cell.step}"]`);
    if (!item || item.classList.contains("selected")) return;
    pane.querySelector(".selected")?.classList.remove("selected");
    item.classList.add("selected");
    const outside = item.offsetTop < pane.scrollTop || item.offsetTop + item.offsetHeight > pane.scrollTop + pane.clientHeight;
    if (outside) pane.scrollTop = item.offsetTop;
  }

  // The next of `places`, which are in the order of their steps, in the direction `by`.
  function after(places, by) {
    const here = places.findIndex(({ step, segment }) => step === cell.step && [undefined, cell.segment].includes(segment));
    if (here >= 0) return places[here + by];
    return by > 0 ? places.find(({ step }) => step >= cell.step) : places.findLast(({ step }) => step <= cell.step);
  }

  function jump(kind, by) {
    const places = kind === "failed" ? matrix.data.failed.map((step) => ({ step })) : matrix.data.breaches;
    if (places.length) select(after(places, by) ?? places.at(by > 0 ? 0 : -1));
  }

  // In the transcript, the arrows go through every step. Elsewhere they go through the matrix's.
  function across(by, steps = matrix.data.columns.map(({ step }) => step)) {
    select(after(steps.map((step) => ({ step })), by));
  }

  function down(by) {
    const ids = matrix.lines.filter((line) => line.row !== undefined).map((line) => matrix.data.rows[line.row].id);
    select({ segment: ids[Math.max(0, ids.indexOf(cell.segment) + by)] ?? cell.segment });
  }

  const zoom = (to) => matrix.zoom(matrix.column * { in: ZOOM, out: 1 / ZOOM, fit: 0 }[to]);
  const KEYS = {
    ArrowLeft: () => across(-1),
    ArrowRight: () => across(1),
    ArrowUp: (inLog) => (inLog ? across(-1, matrix.data.found) : down(-1)),
    ArrowDown: (inLog) => (inLog ? across(1, matrix.data.found) : down(1)),
    f: () => jump("failed", 1),
    F: () => jump("failed", -1),
    b: () => jump("breaches", 1),
    B: () => jump("breaches", -1),
    "+": () => zoom("in"),
    "=": () => zoom("in"),
    "-": () => zoom("out"),
    0: () => zoom("fit"),
    "/": () => document.querySelector("[name=q]").focus(),
    Enter: () => byId("fix")?.click(),
  };

  document.addEventListener("planted", ({ target }) => {
    if (target.id === "steppers") relink();
    if (target.id !== "bench") return;
    const { segment, step } = target.firstChild.dataset;
    cell = byId("matrix") && { segment, step: +step };
    matrix = cell && new window.agmr.Matrix(byId("matrix"), select);
    if (matrix) refresh(true);
    loadTranscript();
  });

  function loadTranscript() {
    load("transcript", (trees) => {
      fill(byId("transcript-pane"), trees);
      markTranscript();
    });
  }

  document.addEventListener("input", ({ target }) => {
    if (!target.closest("#controls-bar")) return;
    const said = Object.entries(controls()).map(([name, value]) => [name, value === UNSAID[name] ? null : value]);
    keep(Object.fromEntries(said));
    if (["sort", "q"].includes(target.name)) matrix.element.scrollTop = 0;
    refresh(target.name === "steps");
  });

  document.addEventListener("click", (event) => {
    const { target } = event;
    if (target.matches("#steppers a") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
      event.preventDefault();
      return target.hidden || go(target.href);
    }
    if (!byId("matrix") || !matrix?.data) return;
    const { zoom: to, jump: kind, by } = target.closest("#workbench button")?.dataset ?? {};
    const [step, pointed] = [target.closest("#transcript-pane .line")?.parentElement.dataset.step, target.closest("[data-cell]")];
    if (to) zoom(to);
    if (kind) jump(kind, +by);
    if (step) select({ step: +step });
    if (pointed) {
      event.preventDefault(); // or its finding would open
      select(JSON.parse(pointed.dataset.cell));
    }
    if (target.id === "fold") {
      const shut = target.textContent === "Fold all";
      matrix.fold(matrix.headings, shut);
      target.textContent = shut ? "Unfold all" : "Fold all";
    }
  });

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape" && target.matches("#controls-bar [type=search]")) {
      event.preventDefault();
      target.value = "";
      target.dispatchEvent(new Event("input", { bubbles: true }));
    }
    if (["Escape", "Enter"].includes(key) && target.matches("#controls-bar input")) return byId("matrix").focus();
    if (target.closest("textarea, select, input:not([type=radio], [type=checkbox]), [role=dialog], [aria-haspopup]")) return;
    byId({ "[": "newer", "]": "older" }[key])?.click();
    const owned = (key === "Enter" && target.closest("a, button, summary")) || (key.startsWith("Arrow") && target.closest("input, .quote"));
    const near = target.closest("#workbench, .heading, #findings") || (target === document.body && scrollY < innerHeight / 2);
    if (owned || !near || !KEYS[key] || !byId("matrix") || !matrix?.data) return;
    event.preventDefault();
    KEYS[key](Boolean(target.closest("#log")));
  });

  callbacks.listed = (rows) => {
    const filtered = [...new URLSearchParams(location.search).keys()].some((name) => !["page", "sort"].includes(name));
    if (rows) sessionStorage.setItem(LISTED, JSON.stringify(filtered ? rows.map(({ id }) => id) : null));
    return window.dash_clientside.no_update;
  };

  callbacks.measured = () => {
    if (byId("matrix") && matrix?.data) refresh(false);
    return window.dash_clientside.no_update;
  };
})();
