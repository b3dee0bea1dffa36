// The trial browser. The page's address holds the view, only one page of trials is ever in the document,
// and all text goes in as text. browser.py packs the data.
(async () => {
  const PAGE = 20;
  const PREFIX = "#trials?";
  const byId = (id) => document.getElementById(id);
  const form = byId("filters");

  const packed = Uint8Array.from(atob(byId("data").textContent), (character) => character.charCodeAt(0));
  const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const total = data.flipped.length;
  const filters = Object.fromEntries(data.filters.map((filter) => [filter.name, filter]));

  const valueOf = (column, trial) => column.values[column.codes[trial]];
  const labelOf = (name, trial) => valueOf(filters[name], trial).join(", ");
  const twinOf = (trial) => (data.twinOffset[trial] ? trial + data.twinOffset[trial] : null);
  const isClean = (trial) => labelOf("condition", trial) === "clean";
  const linesOf = (trial) => valueOf(data.prompt, trial).map((line) => data.lines[line]);
  const number = (count) => count.toLocaleString("en");
  const counted = (count) => `${number(count)} ${count === 1 ? "trial" : "trials"}`;

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  // ---- The view, which lives in the address

  function currentView() {
    if (location.hash.startsWith(PREFIX)) return new URLSearchParams(location.hash.slice(PREFIX.length));
    const hasMainSample = filters.in.values.some((labels) => labels.includes(data.mainSample));
    return new URLSearchParams(hasMainSample ? { in: data.mainSample } : {});
  }

  function go(view, { replace = false } = {}) {
    if (replace) history.replaceState(null, "", PREFIX + view);
    else history.pushState(null, "", PREFIX + view);
    show();
  }

  function change(name, value) {
    const view = currentView();
    const isStillTyping = name === "search" && view.has("search");
    if (value) view.set(name, value);
    else view.delete(name);
    const dependants = data.filters.filter((filter) => filter.after === name).map((filter) => filter.name);
    for (const outdated of ["page", "trial", ...dependants]) view.delete(outdated);
    go(view, { replace: isStillTyping });
  }

  function turnTo(page) {
    const view = currentView();
    view.set("page", page);
    go(view);
    byId("pager").scrollIntoView({ block: "nearest" });
  }

  // ---- Choosing trials

  function searcher(phrase) {
    if (!phrase) return () => true;
    const holds = (text) => text !== null && text.toLowerCase().includes(phrase.toLowerCase());
    const lineHolds = data.lines.map(holds);
    const columns = [
      [data.prompt, (lines) => lines.some((line) => lineHolds[line])],
      [filters.treatment, (labels) => labels.some(holds)],
      [filters.mask, (labels) => labels.some(holds)],
      ...[data.query, data.answer, data.prediction, data.reply].map((column) => [column, holds]),
    ];
    const searched = columns.map(([column, test]) => ({ codes: column.codes, hits: column.values.map(test) }));
    return (trial) => searched.some(({ codes, hits }) => hits[codes[trial]]);
  }

  // Besides the matches: for each filter, how many trials each of its values has under all the other filters.
  function choose(view) {
    const isFound = searcher(view.get("search"));
    const onlyFlipped = view.has("flipped");
    const onlyTrial = view.has("trial") ? Number(view.get("trial")) - 1 : null;
    const active = data.filters
      .filter((filter) => view.has(filter.name))
      .map((filter) => ({ filter, accepts: filter.values.map((labels) => labels.includes(view.get(filter.name))) }));
    const tallies = new Map(data.filters.map((filter) => [filter, new Uint32Array(filter.values.length)]));
    const matches = [];
    let withoutTwin = 0;
    for (let trial = 0; trial < total; trial++) {
      if ((onlyTrial !== null && trial !== onlyTrial) || !isFound(trial)) continue;
      const failed = active.filter(({ filter, accepts }) => !accepts[filter.codes[trial]]);
      if (onlyFlipped && !data.flipped[trial]) {
        if (!failed.length && twinOf(trial) === null && !isClean(trial)) withoutTwin++;
      } else if (!failed.length) {
        matches.push(trial);
        for (const [filter, tally] of tallies) tally[filter.codes[trial]]++;
      } else if (failed.length === 1) {
        tallies.get(failed[0].filter)[failed[0].filter.codes[trial]]++;
      }
    }
    return { matches, tallies, withoutTwin };
  }

  function countsByLabel(filter, tally) {
    const counts = new Map();
    filter.values.forEach((labels, code) => {
      for (const label of labels) counts.set(label, (counts.get(label) ?? 0) + tally[code]);
    });
    return counts;
  }

  // ---- Showing the filters

  function showFilter(filter, view, tally) {
    const chosen = view.get(filter.name) ?? "";
    const counts = countsByLabel(filter, tally);
    const labels = [...counts.keys()].filter((label) => counts.get(label) && label !== chosen);
    if (chosen) labels.push(chosen);
    labels.sort(new Intl.Collator("en", { numeric: true }).compare);
    const options = labels.map((label) => new Option(`${label} (${number(counts.get(label) ?? 0)})`, label));
    const select = form.elements[filter.name];
    select.replaceChildren(new Option("all", ""), ...options);
    select.value = chosen;
    const isOffered = filter.after ? view.has(filter.after) && labels.length > 1 : filter.values.length > 1;
    select.parentElement.hidden = !isOffered && !chosen;
  }

  function remarks(view, { matches, withoutTwin }) {
    const sentences = [];
    if (withoutTwin) {
      sentences.push(`${counted(withoutTwin)} had no clean twin, so whether the answer flipped can't be told.`);
    }
    if (matches.length && (view.get("in") ?? data.mainSample) === data.mainSample) {
      const tally = new Uint32Array(filters.in.values.length);
      for (const trial of matches) tally[filters.in.codes[trial]]++;
      const shares = [...countsByLabel(filters.in, tally)].filter(([label, count]) => count && label !== view.get("in"));
      const listed = shares.map(([label, count]) => `${label} (${number(count)})`).join("; ");
      if (listed) sentences.push(`Of these, counted in: ${listed}.`);
    }
    return sentences.join(" ");
  }

  // ---- Showing trials

  // The record says where the first wrong answer stands. Further ones are the lines that differ from the twin's.
  function markedPrompt(trial) {
    const lines = linesOf(trial);
    const changed = valueOf(data.changed, trial);
    if (!changed) return [lines.join("\n")];
    const characters = [...lines.join("\n")]; // offsets count code points
    const spans = [changed];
    const cleanLines = twinOf(trial) === null ? [] : linesOf(twinOf(trial));
    if (valueOf(filters.position, trial).length > 1 && cleanLines.length === lines.length) {
      let start = 0;
      lines.forEach((line, index) => {
        const end = start + [...line].length;
        if (start >= changed[1] && line !== cleanLines[index]) spans.push([start, end]);
        start = end + 1;
      });
    }
    const text = (start, end) => characters.slice(start, end).join("");
    const pieces = [];
    let done = 0;
    for (const [start, end] of spans) {
      pieces.push(text(done, start), element("mark", {}, text(start, end)));
      done = end;
    }
    return [...pieces, text(done)];
  }

  function response(trial) {
    const candidates = valueOf(data.candidates, trial);
    const score = (index) => (data.hundredths[trial][index] / 100).toFixed(2).padStart(7);
    const scores = candidates.map((text, index) => `${score(index)}  ${text.trim()}`).join("\n");
    const [title, text] = scores ? ["Log-probabilities", scores] : ["Reply", valueOf(data.reply, trial)];
    return text ? [element("small", {}, title), element("pre", { className: "response" }, text)] : [];
  }

  function side(trial) {
    const condition = labelOf("condition", trial);
    const outcome = labelOf("outcome", trial);
    const prediction = valueOf(data.prediction, trial);
    const said = prediction === null ? `no answer (${labelOf("status", trial)})` : `answered ${prediction}`;
    const shown = { clean: "Clean", control: "Control" }[condition] ?? `With ${condition}`;
    const heading = `${shown}: ${said}, which is ${outcome}`;
    return element(
      "div",
      { className: "side" },
      element("p", { className: outcome === "right" ? "good" : "bad" }, heading),
      element("pre", { className: "prompt" }, ...markedPrompt(trial)),
      ...response(trial),
    );
  }

  function card(trial) {
    const facts = [
      filters.model.values.length > 1 && labelOf("model", trial),
      labelOf("task", trial),
      `query ${valueOf(data.query, trial)}`,
      `${labelOf("shots", trial)} examples`,
      labelOf("position", trial) && `wrong at ${labelOf("position", trial)}`,
      labelOf("treatment", trial) !== "none" && labelOf("treatment", trial),
      labelOf("mask", trial),
      `right answer ${valueOf(data.answer, trial)}`,
      data.flipped[trial] && "flipped",
    ];
    const link = element("a", { href: `${PREFIX}trial=${trial + 1}` }, `Trial ${number(trial + 1)}`);
    const title = element("p", { className: "facts" }, link, ` · ${facts.filter(Boolean).join(" · ")}`);
    const twin = twinOf(trial);
    if (twin !== null) return element("article", {}, title, element("div", { className: "pair" }, side(twin), side(trial)));
    const note = isClean(trial) ? [] : [element("small", {}, "This trial was not asked clean, so it has no twin.")];
    return element("article", {}, title, ...note, side(trial));
  }

  let page = 1;

  function show() {
    const view = currentView();
    const chosen = choose(view);
    const { matches } = chosen;
    for (const [filter, tally] of chosen.tallies) showFilter(filter, view, tally);
    form.elements.flipped.checked = view.has("flipped");
    form.elements.search.value = view.get("search") ?? "";

    const pages = Math.max(1, Math.ceil(matches.length / PAGE));
    page = Math.min(Math.max(1, parseInt(view.get("page")) || 1), pages);
    byId("list").replaceChildren(...matches.slice((page - 1) * PAGE, page * PAGE).map(card));
    byId("count").textContent = `${number(matches.length)} of ${counted(total)}`;
    byId("remarks").textContent = remarks(view, chosen);
    byId("page").textContent = `Page ${number(page)} of ${number(pages)}`;
    byId("back").disabled = page === 1;
    byId("forward").disabled = page === pages;
  }

  function followAddress() {
    show();
    if (location.hash.startsWith(PREFIX)) byId("browser").scrollIntoView();
  }

  const selects = data.filters.map(({ name, title }) => element("label", {}, title, element("select", { name })));
  form.prepend(...selects);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("change", ({ target }) => {
    if (target.name !== "search") change(target.name, target.type === "checkbox" ? target.checked && "on" : target.value);
  });
  form.elements.search.addEventListener("input", ({ target }) => change("search", target.value));
  byId("clear").addEventListener("click", () => go(new URLSearchParams()));
  byId("back").addEventListener("click", () => turnTo(page - 1));
  byId("forward").addEventListener("click", () => turnTo(page + 1));
  window.addEventListener("popstate", followAddress); // also sent when a link within the page is followed
  followAddress();
})();
