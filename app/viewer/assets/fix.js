// The episode page's lower half: drafts, which live in the browser so that they outlast the server, and the slider.
(() => {
  const { byId, callbacks, keep } = window.agmr;
  const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
  const read = (kind, episode) => JSON.parse(localStorage.getItem(`agmr ${kind} ${episode}`));
  const write = (kind, episode, value) => localStorage.setItem(`agmr ${kind} ${episode}`, JSON.stringify(value));
  const trigger = () => window.dash_clientside.callback_context.triggered_id;

  Object.assign(callbacks, {
    // Each step has its own rule and wanted action: those typed there, or else those that the server knows.
    aim(step, rule, wanted, resample, samples, _, pointed, known, last) {
      const draft = read("aim", known.episode) ?? { steps: {} };
      const typed = [step, rule, wanted];
      const cause = last ? trigger() : "load";
      if (cause === "load") step = !known.rule && draft.step in known.steps ? draft.step : known.step;
      if (cause === "pointed") step = pointed.step;
      if (step !== last?.step) ({ rule = null, wanted = "" } = { ...known.steps[step], ...draft.steps[step] });
      if (cause === "load") rule = known.rule ?? rule;
      if (cause === "pointed") rule = pointed.segment;
      if (cause === "copy-taken") wanted = known.steps[step].taken;
      if (cause !== "load" || known.rule) {
        const own = { ...draft.steps[step], rule, ...(["wanted", "copy-taken"].includes(cause) && { wanted }) };
        write("aim", known.episode, { step, steps: { ...draft.steps, [step]: own } });
      }
      if (known.rule && cause === "load") keep({ fix: null });
      if (cause === "pointed") byId("aiming").scrollIntoView({ behavior: "smooth" });
      if (["pointed", "copy-taken"].includes(cause)) byId("wanted").focus({ preventScroll: true });
      const values = [step, rule, wanted].map((value, n) => (value === typed[n] ? window.dash_clientside.no_update : value));
      return [...values, known.steps[step].taken, { episode: known.episode, step, rule, wanted, resample, samples }];
    },
    // After a job, a new suggestion may take the place of the old one, but never of a draft.
    loadDraft(_, __, { id }) {
      const rows = read("edits", id);
      if (rows && trigger() === "changed" && byId("edits")?.children.length) return window.dash_clientside.no_update;
      return { ...(rows && { rows }), at: Date.now() };
    },
    // A row's text belongs to its rule. Another rule brings its own, and what was typed for the last one is parked.
    retarget(kind, segment, text, seen, parked, rules) {
      const [from, to] = [parked, { kind, segment }].map((row) => (row.kind === "add" ? " new" : row.segment));
      const texts = { ...parked.texts, [from]: [text, seen] };
      const carried = kind === "add" && text !== rules[from]?.[0]; // it was typed before "Add" was chosen
      return [...(texts[to] ?? rules[to] ?? (carried ? [text, seen] : ["", ""])), { kind, segment, texts }];
    },
    saveDraft(kinds, segments, texts, observations, _, suggested) {
      if (!suggested) return;
      const rows = kinds.map((kind, n) => [kind, segments[n], texts[n], observations[n]]);
      write("edits", suggested.episode, same(rows, suggested.rows) ? null : rows);
    },
  });

  function slide(stop) {
    for (const part of document.querySelectorAll(".sweep [data-stop]")) part.classList.toggle("chosen", part.dataset.stop === stop);
    byId("bias").value = stop;
    byId("bias").setAttribute("aria-valuetext", document.querySelector(".stop.chosen").dataset.name);
  }

  document.addEventListener("input", ({ target }) => target.id === "bias" && slide(target.value));
  document.addEventListener("click", ({ target }) => {
    const bar = target.closest?.(".response [data-stop]");
    if (bar) slide(bar.dataset.stop);
    if (target.dataset?.send?.includes("to-edit") || target.id?.includes('"decide":"edit"')) byId("refine").scrollIntoView({ behavior: "smooth", block: "center" });
    if (target.id === "jump") (document.querySelector(".trial") ?? byId("aiming"))?.scrollIntoView();
  });
})();
