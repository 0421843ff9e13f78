// What must answer at once runs in the browser: the selected cell, the keys, the list's filters and the URL.
// Users' text only ever becomes a text node.
(() => {
  const byId = (id) => document.getElementById(id);
  const setProps = (id, props) => window.dash_clientside.set_props(id, props);
  // A hidden graph makes Dash fetch Plotly while the list is being read, and not after a row is clicked.
  const WARM_UP = { namespace: "dash_core_components", type: "Graph", props: { config: { staticPlot: true } } };
  let cell = null; // [row, step]
  let shape = null; // the episode's segment ids and number of steps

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
    history.pushState({}, "", address);
    window.dispatchEvent(new CustomEvent("_dashprivate_pushstate"));
    window.scrollTo(0, 0);
  }

  function build(tree) {
    if (typeof tree === "string") return document.createTextNode(tree);
    const [tag, attributes, children] = tree;
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children.map(build));
    return element;
  }

  // Dash may call back before React has put the element on the page.
  function fill(id, trees, tries = 30) {
    if (!byId(id)) return void (tries && requestAnimationFrame(() => fill(id, trees, tries - 1)));
    byId(id).replaceChildren(...trees.map(build));
    if (id !== "inspector") highlight();
  }

  function select(row, step) {
    const clamp = (value, count) => Math.max(0, Math.min(count - 1, value));
    cell = [clamp(row, shape.segments.length), clamp(step, shape.steps)];
    setProps("cell", { data: cell });
    keep({ segment: shape.segments[cell[0]], step: cell[1] });
  }

  function highlight() {
    if (!cell) return;
    for (const [pane, selector] of [
      [byId("memory-pane"), `[data-row="${cell[0]}"]`],
      [byId("transcript-pane"), `[data-step="${cell[1]}"]`],
    ]) {
      const item = pane?.querySelector(selector);
      if (!item || item.classList.contains("selected")) continue;
      pane.querySelector(".selected")?.classList.remove("selected");
      item.classList.add("selected");
      const above = item.offsetTop < pane.scrollTop;
      const below = item.offsetTop + item.offsetHeight > pane.scrollTop + pane.clientHeight;
      if (above || below) pane.scrollTop = item.offsetTop - 40;
    }
  }

  // The cursor lies over the plot, since redrawing a large heatmap for it would be slow.
  function placeCursor() {
    const plot = document.querySelector("#matrix .js-plotly-plot");
    if (!cell || !plot?._fullLayout?.yaxis?._length) return;
    byId("plot").querySelectorAll(".cursor").forEach((old) => old.remove());
    const { xaxis, xaxis2, yaxis } = plot._fullLayout;
    const span = (axis, at) => {
      const [a, b] = [at - 0.5, at + 0.5].map((edge) => Math.max(0, Math.min(axis._length, axis.l2p(edge))));
      return [axis._offset + Math.min(a, b), Math.abs(a - b)];
    };
    for (const axis of [xaxis, xaxis2].filter(Boolean)) {
      const [[left, width], [top, height]] = [span(axis, cell[1]), span(yaxis, cell[0])];
      const style = `left:${left}px;top:${top}px;width:${width}px;height:${height}px`;
      if (width && height) byId("plot").append(build(["div", { class: "cursor", style }, []]));
    }
  }

  function watchPlot(tries = 600) {
    const plot = document.querySelector("#matrix .js-plotly-plot");
    if (!plot?.on) return void (tries && setTimeout(() => watchPlot(tries - 1), 50));
    plot.removeListener("plotly_afterplot", placeCursor);
    plot.on("plotly_afterplot", placeCursor);
    placeCursor();
  }

  document.addEventListener("click", (event) => {
    if (event.target.matches?.("#exports a")) {
      const address = new URL(event.target.href);
      address.searchParams.set("scale", new URLSearchParams(location.search).get("scale") ?? "raw");
      event.target.href = address;
    }
    if (event.target.id === "jump") (document.querySelector(".trial") ?? byId("refine"))?.scrollIntoView();
    const item = event.target.closest?.(".pane [data-row], .pane [data-step]");
    if (item && cell && byId("matrix")) select(+(item.dataset.row ?? cell[0]), +(item.dataset.step ?? cell[1]));
  });

  document.addEventListener("keydown", (event) => {
    const typing = event.target.closest?.("textarea, input[type=text], input[type=search], [role=dialog], [aria-haspopup]");
    if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
    const link = byId({ "[": "newer", "]": "older" }[event.key]);
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (link) link.click();
    if (!move || !cell || !byId("matrix")) return;
    event.preventDefault();
    select(cell[0] + move[0], cell[1] + move[1]);
    placeCursor();
    document.querySelector(".cursor")?.scrollIntoView({ block: "nearest" });
  });

  window.dashAgGridFunctions = {
    agmrSorted({ api }) {
      const column = api.getColumnState().find((state) => state.sort);
      keep({ sort: column && `${column.colId}:${column.sort}` });
    },
    agmrKeyDown({ event, data }) {
      if (event.key === "Enter") go(`/?episode=${data.id}`);
    },
  };

  window.dash_clientside = Object.assign(window.dash_clientside || {}, {
    agmr: {
      navigate: () => ({ search: location.search, at: Date.now() }),
      filterRows(rows, q, outcome, pattern, run) {
        if (!rows) return [window.dash_clientside.no_update, ""];
        keep({ q, outcome, pattern, run });
        if (!window.Plotly) setTimeout(() => setProps("warm-up", { children: WARM_UP }), 300);
        const words = (q || "").toLowerCase().split(/\s+/).filter(Boolean);
        const has = (list, wanted) => !wanted || list.split(", ").includes(wanted);
        const matches = (row) => {
          const text = words.length ? Object.values(row).join(" ").toLowerCase() : "";
          return words.every((word) => text.includes(word));
        };
        const shown = rows.filter(
          (row) => has(row.outcome, outcome) && has(row.pattern, pattern) && has(row.run, run) && matches(row),
        );
        const part = shown.length === rows.length ? "" : `${shown.length.toLocaleString("en")} of `;
        return [shown, `${part}${rows.length.toLocaleString("en")} episode${rows.length === 1 ? "" : "s"}`];
      },
      openRow(clicked) {
        if (clicked) go(`/?episode=${clicked.rowId}`);
      },
      fillPanes(panes) {
        for (const [id, trees] of Object.entries(panes)) fill(id, trees);
      },
      fillInspector(trees) {
        if (trees) fill("inspector", trees);
      },
      clickCell(click) {
        if (click) select(click.points[0].y, click.points[0].x);
      },
      showCell(selected, episode) {
        [cell, shape] = [selected, episode];
        highlight();
        watchPlot();
      },
      keepControls(scale, heads, beside, all) {
        keep({
          scale: scale === "raw" ? null : scale,
          heads: heads.length === all.length ? null : heads.join(","),
          beside,
          ablation: null, // older links say ablation=off
        });
      },
    },
  });
})();
