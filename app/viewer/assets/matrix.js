// The matrix of rules by steps. Its cells are a canvas of one pixel each, which CSS stretches, so zooming draws nothing.
// Its labels are ordinary elements that stay in sight while the cells scroll. A "line" is a rule's row, or a heading's.
window.agmr.Matrix = (() => {
  const { make } = window.agmr;
  const [SHORT, TALL] = [22, 30]; // a line's height in pixels. A tall one holds two lines of a label
  const [LABELLED, USUAL, WIDEST] = [15, 22, 64]; // a column's width: the least that holds a slanted label, and so on
  const SLANT = 100; // the space that the last step's label takes to its right
  const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
  const figure = (value) => String(+value.toPrecision(3));
  const floats = (text) => new Float32Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
  const box = (x, y, w, h) => `--x:${x};--y:${y};--across:${w};--down:${h};`;

  function painter({ palette, top, signed, power }) {
    const stops = palette.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
    return (value) => {
      const at = clamp(signed ? (value / top + 1) / 2 : (value / top) ** power, 0, 1) * (stops.length - 1);
      const low = Math.min(Math.floor(at), stops.length - 2);
      return stops[low].map((channel, n) => channel + (stops[low + 1][n] - channel) * (at - low));
    };
  }

  return class {
    folded = new Set();
    width = null; // of a column; null until the user zooms

    constructor(element, onSelect) {
      Object.assign(this, { element, onSelect });
      element.addEventListener("scroll", () => this.frame());
      new ResizeObserver(() => this.data && element.isConnected && this.zoom(this.width)).observe(element);
    }

    show(data) {
      this.data = data;
      const long = data.rows.filter(({ label }) => label.length > 64).length;
      this.line = long > data.rows.length / 4 ? TALL : SHORT;
      this.element.style.setProperty("--line-height", `${this.line}px`);
      this.element.classList.toggle("tall", this.line === TALL);
      for (const grid of [data.grid, ...data.bars]) grid.values = floats(grid.values);
      this.draw();
    }

    get headings() {
      return [...new Set(this.data.rows.map((row) => row.heading).filter(Boolean))];
    }

    fold(headings, shut) {
      for (const heading of headings) this.folded[shut ? "add" : "delete"](heading);
      this.draw();
    }

    draw() {
      const { rows, columns, grid } = this.data;
      this.lines = [];
      let group = null;
      rows.forEach(({ heading }, row) => {
        if (heading !== (group?.heading ?? "")) this.lines.push((group = { heading, rows: [] }));
        group?.rows.push(row);
        if (!this.folded.has(heading)) this.lines.push({ row, rows: [row] });
      });
      const canvas = this.paint();
      const marks = grid.marks.map(({ rows: [a, b], columns: [x, end], faulty, colour, breach }) => {
        const [y, last] = [this.lineOf(a), this.lineOf(b - 1)];
        const style = `${box(x, y, end - x, last - y + 1)}color:${colour}`;
        return make("div", { class: breach ? "flag" : faulty ? "mark" : "mark dotted", style }, breach ? ["⚑"] : []);
      });
      this.cursor = make("div", { class: "cursor" });
      this.cells = make("div", { class: "cells" }, [canvas, ...marks, this.cursor]);
      this.labels = make("div", { class: "rules" }, this.lines.map((line) => this.label(line)));
      this.steps = make("div", { class: "steps" }, columns.map((column) => this.stepLabel(column)));
      const empty = rows.length && columns.length ? [] : [make("p", { class: "nothing" }, ["Nothing matches the search."])];
      const focused = this.element.contains(document.activeElement) && document.activeElement.title;
      const style = `--columns:${columns.length};--lines:${this.lines.length};--bars:${this.data.bars.length}`;
      const parts = [this.corner(canvas), this.steps, this.labels, this.cells];
      this.element.replaceChildren(make("div", { class: "sheet", style }, parts), ...empty);
      [...this.labels.querySelectorAll("button")].find((button) => button.title === focused)?.focus();
      this.cells.onclick = (event) => this.pick(event);
      this.cells.onmousemove = (event) => this.hover(event);
      this.cells.onmouseleave = () => this.tip?.remove();
      this.zoom(this.width);
      if (this.cell) this.place(this.cell, false);
    }

    // A folded heading's line shows the strongest of its rules.
    strongest(grid, line, column) {
      const size = (row) => Math.abs(grid.values[row * this.data.columns.length + column]);
      return line.rows.reduce((best, row) => (Number.isNaN(size(best)) || size(row) > size(best) ? row : best));
    }

    value(grid, line, column) {
      if (line.row === undefined && !this.folded.has(line.heading)) return NaN;
      return grid.values[this.strongest(grid, line, column) * this.data.columns.length + column];
    }

    paint() {
      const { columns, grid } = this.data;
      const canvas = make("canvas", { width: columns.length || 1, height: this.lines.length || 1 });
      const [image, colour] = [new ImageData(canvas.width, canvas.height), painter(grid)];
      this.lines.forEach((line, y) =>
        columns.forEach((_, x) => {
          const value = this.value(grid, line, x);
          if (!Number.isNaN(value)) image.data.set([...colour(value), 255], 4 * (y * canvas.width + x));
        }),
      );
      canvas.getContext("2d").putImageData(image, 0, 0);
      return canvas;
    }

    label(line) {
      if (line.row === undefined) {
        const [shut, name] = [this.folded.has(line.heading), line.heading.split(" > ").at(-1) || "No heading"];
        const parts = [make("span", {}, [name]), make("small", {}, [String(line.rows.length)])];
        const button = make("button", { class: "group", title: line.heading, "aria-expanded": !shut }, parts);
        button.onclick = () => line.heading && this.fold([line.heading], !shut);
        return button;
      }
      const { id, number, label } = this.data.rows[line.row];
      const flag = this.data.breaches.some((breach) => breach.segment === id) ? [make("i", { class: "breach" }, ["⚑"])] : [];
      const bars = this.data.bars.map(({ name }) => make("div", { class: `gauge ${name}` }));
      const parts = [make("b", {}, [number]), ...flag, make("span", { title: label }, [label]), ...bars];
      const element = make("div", { class: "rule", "data-segment": id }, parts);
      element.onclick = () => this.onSelect({ segment: id });
      return element;
    }

    stepLabel({ step, label, shortened }) {
      const failed = this.data.failed.includes(step);
      const broke = this.data.breaches.some((breach) => breach.step === step);
      const flag = make("i", { class: broke ? "breach" : "failed" }, [broke ? "⚑" : failed ? "✗" : ""]);
      const text = make("span", {}, [make("b", {}, [String(step)]), shortened ? "*" : "", make("u"), make("em", {}, [` ${label}`])]);
      const element = make("div", { title: `${step} ${label}`, "data-step": step }, [text, flag]);
      element.onclick = () => this.onSelect({ step });
      return element;
    }

    // The overview: a click moves the window there, and a drag zooms to the steps that it covers.
    corner(cells) {
      const copy = make("canvas", { width: cells.width, height: cells.height });
      copy.getContext("2d").drawImage(cells, 0, 0);
      this.window = make("div", { class: "window" });
      const flags = [...this.steps.querySelectorAll("i")].flatMap((flag, x) =>
        flag.textContent ? [make("i", { class: flag.className, style: `left:${(100 * (x + 0.5)) / cells.width}%` })] : [],
      );
      const title = "The whole matrix. Click to go there, or drag across steps to zoom to them.";
      const overview = make("div", { class: "overview", title }, [copy, ...flags, this.window]);
      const at = ({ clientX, clientY }, { x, y, width, height } = overview.getBoundingClientRect()) =>
        [(clientX - x) / width, (clientY - y) / height].map((part) => clamp(part, 0, 1));
      overview.onpointerdown = (down) => {
        const [from] = at(down);
        const covered = (event) => Math.abs(at(event)[0] - from);
        overview.setPointerCapture(down.pointerId);
        overview.onpointermove = (move) => {
          const [left, width] = [Math.min(from, at(move)[0]), covered(move)];
          if (width > 0.02) Object.assign(this.window.style, { left: `${100 * left}%`, width: `${100 * width}%` });
        };
        overview.onpointerup = (up) => {
          overview.onpointermove = overview.onpointerup = null;
          if (covered(up) > 0.02) this.zoom(this.room.width / (covered(up) * cells.width));
          const [x, y] = [((from + at(up)[0]) / 2) * this.cells.offsetWidth, at(up)[1] * this.cells.offsetHeight];
          this.element.scrollTo(x - this.room.width / 2, y - this.room.height / 2);
          this.frame();
        };
      };
      return make("div", { class: "corner" }, [overview]);
    }

    // The space that is left for cells.
    get room() {
      const { clientWidth, clientHeight } = this.element;
      return { width: clientWidth - this.labels.offsetWidth, height: clientHeight - this.steps.offsetHeight };
    }

    zoom(width) {
      const [count, whole] = [this.data.columns.length || 1, this.element.clientWidth];
      // The rules' labels get whatever the steps leave.
      const rules = clamp(whole - SLANT - count * (this.line === TALL ? 1 : 1.5) * USUAL, clamp(0.46 * whole, 200, 520), 720);
      this.element.style.setProperty("--rules", `${Math.floor(rules)}px`);
      const [fit, snug] = [16, SLANT].map((spare) => (this.room.width - spare) / count);
      const middle = (this.element.scrollLeft + this.room.width / 2) / (this.column ?? 1);
      const old = this.column;
      this.width = width;
      this.column = width === null ? Math.floor(clamp(snug, USUAL, WIDEST)) : clamp(width, Math.min(fit, USUAL), WIDEST);
      this.element.style.setProperty("--column", `${this.column}px`);
      this.element.classList.toggle("dense", this.column < LABELLED);
      this.thin();
      if (old && old !== this.column) this.element.scrollLeft = middle * this.column - this.room.width / 2;
      this.frame();
    }

    // In a crowd, the selected step and those with a mark keep their label. Those with no room between them share one.
    thin() {
      const [labels, gap, groups] = [[...this.steps.children], Math.ceil(LABELLED / this.column), new Map()];
      const signs = labels.map((label) => label.lastChild.textContent);
      const near = (x) => Array.from({ length: 2 * gap - 1 }, (_, n) => x - gap + 1 + n).find((other) => groups.has(other));
      const selected = labels.findIndex((label) => label.classList.contains("selected"));
      if (selected >= 0) groups.set(selected, []);
      signs.forEach((sign, x) => sign && x !== selected && (groups.get(near(x))?.push(x) ?? groups.set(x, [])));
      labels.forEach((_, x) => near(x) === undefined && groups.set(x, []));
      labels.forEach((label, x) => {
        const others = (groups.get(x) ?? []).map((other) => `, ${labels[other].dataset.step} ${signs[other]}`);
        const [shown, text] = [label.querySelector("u"), (gap > 1 && signs[x] ? ` ${signs[x]}` : "") + others.join("")];
        label.classList.toggle("crowded", !groups.has(x));
        if (shown.textContent !== text) shown.textContent = text;
      });
    }

    frame() {
      const [{ scrollLeft, scrollTop }, { offsetWidth, offsetHeight }, room] = [this.element, this.cells, this.room];
      const parts = [scrollLeft / offsetWidth, scrollTop / offsetHeight, room.width / offsetWidth, room.height / offsetHeight];
      const [left, top, width, height] = parts.map((part) => `${100 * clamp(part || 0, 0, 1)}%`);
      Object.assign(this.window.style, { left, top, width, height });
      const small = offsetWidth <= room.width && offsetHeight <= room.height && this.column >= LABELLED;
      this.window.parentElement.style.visibility = small ? "hidden" : "";
    }

    lineOf(row) {
      return this.lines.findLastIndex((line) => line.rows.includes(row));
    }

    under({ clientX, clientY }) {
      const { x, y } = this.cells.getBoundingClientRect();
      const column = clamp(Math.floor((clientX - x) / this.column), 0, this.data.columns.length - 1);
      return [this.lines[clamp(Math.floor((clientY - y) / this.line), 0, this.lines.length - 1)], column];
    }

    pick(event) {
      const [line, column] = this.under(event);
      const row = this.strongest(this.data.grid, line, column);
      if (line.row === undefined) this.fold([line.heading], false);
      this.onSelect({ step: this.data.columns[column].step, segment: this.data.rows[row].id });
    }

    hover(event) {
      const [line, column] = this.under(event);
      const [value, { step, label }, rule] = [this.value(this.data.grid, line, column), this.data.columns[column], this.data.rows[line.row]];
      const texts = [rule ? `${rule.number} · ${rule.label}` : line.heading, `step ${step} · ${label}`];
      const parts = [make("b", {}, [Number.isNaN(value) ? "" : this.written(value)]), ...texts.map((text) => make("div", {}, [text]))];
      const style = `left:${Math.min(event.clientX + 14, innerWidth - 400)}px;top:${event.clientY + 16}px`;
      this.tip?.remove();
      this.element.append((this.tip = make("div", { class: "tip", style }, parts)));
    }

    // Move the cursor, and set the bars beside the rules to its step. Its row or its column may be off the matrix.
    place(cell, reveal = true) {
      this.cell = cell;
      const row = this.data.rows.findIndex(({ id }) => id === cell.segment);
      if (reveal && this.folded.has(this.data.rows[row]?.heading)) this.fold([this.data.rows[row].heading], false);
      const [x, y] = [this.data.columns.findIndex(({ step }) => step === cell.step), this.lineOf(row)];
      this.cursor.hidden = x < 0 || y < 0;
      this.cursor.style = box(x, y, 1, 1);
      for (const old of this.element.querySelectorAll(".selected")) old.classList.remove("selected");
      for (const label of [this.labels.children[y], this.steps.children[x]]) label?.classList.add("selected");
      this.thin();
      this.data.bars.forEach((grid, n) => {
        const values = this.lines.map((line) => (x < 0 ? 0 : this.value(grid, line, x) || 0));
        const top = Math.max(...values.map(Math.abs)) || 1;
        values.forEach((value, line) => {
          const gauge = this.labels.children[line].querySelectorAll(".gauge")[n];
          gauge?.style.setProperty("--level", value / top);
          gauge?.classList.toggle("negative", value < 0);
        });
      });
      if (!reveal) return;
      const room = this.room;
      const near = (start, size, scrolled, space) =>
        start < 0 || (start >= scrolled && start + size <= scrolled + space) ? scrolled : start - (space - size) / 2;
      const { scrollLeft, scrollTop } = this.element;
      this.element.scrollTo(near(x * this.column, this.column, scrollLeft, room.width), near(y * this.line, this.line, scrollTop, room.height));
    }

    written(value) {
      return this.data.percent ? `${figure(100 * value)}%` : figure(value);
    }

    // The colours are evenly spaced, so on a square-root scale the ticks' values are not.
    legend() {
      const { title, top, signed, palette, power, values } = this.data.grid;
      if (values.every(Number.isNaN)) return [];
      const ticks = (signed ? [-1, 0, 1] : [0, 0.25, 0.5, 0.75, 1]).map((at) => (signed ? at : at ** (1 / power)) * top);
      const ramp = make("i", { style: `background:linear-gradient(to right,${palette})` });
      const scale = make("div", { class: "scale", style: `--ticks:${ticks.length}` }, [ramp, ...ticks.map((value) => make("b", {}, [this.written(value)]))]);
      const name = signed ? "brown: against · teal: for" : "square-root scale, so weak cells show";
      return [scale, make("span", { title }, [name])];
    }
  };
})();
