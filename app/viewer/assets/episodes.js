// The list of episodes: its filters, its order in the URL, and opening a row.
(() => {
  const { callbacks, go, keep } = window.agmr;

  window.dashAgGridFunctions = {
    agmrSorted({ api }) {
      const column = api.getColumnState().find((state) => state.sort);
      keep({ sort: column && `${column.colId}:${column.sort}` });
    },
    agmrKeyDown({ event, data }) {
      if (event.key === "Enter") go(`/?episode=${data.id}`);
    },
  };

  Object.assign(callbacks, {
    filterRows(rows, q, outcome, pattern, run) {
      if (!rows) return [window.dash_clientside.no_update, ""];
      keep({ q, outcome, pattern, run });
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
  });
})();
