// The list of episodes: its filters, its order in the URL, folded re-runs, and opening a row.
(() => {
  const { callbacks, go, keep, setProps } = window.agmr;
  let unfolded = new Set();

  // A click on an episode's count of re-runs shows or hides them. Any other opens the episode.
  function act(id, column, hasReruns) {
    if (column !== "fold" || !hasReruns) return go(`/?episode=${id}`);
    if (!unfolded.delete(id)) unfolded.add(id);
    setProps("unfolded", { data: [...unfolded] });
  }

  window.dashAgGridFunctions = {
    agmrSorted({ api }) {
      const column = api.getColumnState().find((state) => state.sort);
      keep({ sort: column && `${column.colId}:${column.sort}` });
    },
    agmrKeyDown({ event, data, column }) {
      if (event.key === "Enter") act(data.id, column.getColId(), data.fold);
    },
    // In any order, re-runs follow their episode.
    agmrNest({ nodes }) {
      const ids = new Set(nodes.map((node) => node.data.id));
      const under = Map.groupBy(nodes, ({ data }) => (ids.has(data.parent) ? data.parent : ""));
      (under.get("") ?? []).flatMap((node) => [node, ...(under.get(node.data.id) ?? [])]).forEach((node, at) => (nodes[at] = node));
    },
  };

  Object.assign(callbacks, {
    filterRows(rows, open, q, outcome, pattern, run) {
      if (!rows) return [window.dash_clientside.no_update, ""];
      keep({ q, outcome, pattern, run });
      unfolded = new Set(open);
      const words = (q || "").toLowerCase().split(/\s+/).filter(Boolean);
      const has = (list, wanted) => !wanted || list.split(", ").includes(wanted);
      const matches = (row) => {
        const text = words.length ? Object.values({ ...row, meaning: "", parent: "" }).join(" ").toLowerCase() : "";
        return words.every((word) => text.includes(word));
      };
      const found = rows.filter(
        (row) => has(row.outcome, outcome) && has(row.pattern, pattern) && has(row.run, run) && matches(row),
      );
      // A re-run that matches stands alone if its episode does not.
      const [ids, reruns] = [new Set(found.map((row) => row.id)), Map.groupBy(rows, (row) => row.parent)];
      const shown = found.filter((row) => !ids.has(row.parent)).flatMap((row) => {
        const [own, isOpen] = [reruns.get(row.id) ?? [], unfolded.has(row.id)];
        return [{ ...row, fold: own.length ? `${isOpen ? "▾" : "▸"} ${own.length}` : "" }, ...(isOpen ? own : [])];
      });
      const part = found.length === rows.length ? "" : `${found.length.toLocaleString("en")} of `;
      return [shown, `${part}${rows.length.toLocaleString("en")} episode${rows.length === 1 ? "" : "s"}`];
    },
    openRow(clicked) {
      if (clicked) act(clicked.rowId, clicked.colId, clicked.value);
    },
  });
})();
