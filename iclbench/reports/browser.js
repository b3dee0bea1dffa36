// The trial browser. Only one page of trials is ever in the document, and all text goes in as text.
(async () => {
  const PAGE = 20;
  const packed = Uint8Array.from(atob(document.getElementById("data").textContent), (c) => c.charCodeAt(0));
  const trials = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const form = document.getElementById("filters");
  const isClean = (i) => trials.position[i] === null && !trials.control[i];
  function position(i) {
    if (trials.position[i] === null) return trials.control[i] ? "control" : "clean";
    const isFixed = trials.tasksWithFixedExamples.includes(trials.task[i]); // a user's examples count from 1
    return isFixed ? `example ${trials.position[i] + 1}` : String(trials.position[i]);
  }
  const labels = {
    model: trials.model,
    task: trials.task,
    position: trials.position.map((_, i) => position(i)),
    intervention: trials.intervention.map((mask) => mask ?? "none"),
  };
  for (const [name, values] of Object.entries(labels)) {
    const options = [...new Set(values)].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    form.elements[name].append(new Option("all", ""), ...options.map((value) => new Option(value, value)));
  }
  form.elements.intervention.value = "none";

  function element(tag, className, ...children) {
    const made = document.createElement(tag);
    made.className = className;
    made.append(...children);
    return made;
  }

  function side(i) {
    if (i === null) return element("div", "");
    const characters = [...trials.prompt[i]]; // offsets count code points
    const [start, end] = trials.changed[i] ?? [0, 0];
    const part = (from, to) => characters.slice(from, to).join("");
    const prompt = end ? [part(0, start), element("mark", "", part(start, end)), part(end)] : [trials.prompt[i]];
    const said = trials.prediction[i] ?? `nothing (${trials.status[i]})`;
    const verdict = `${isClean(i) ? "Clean" : "Corrupted"}: answered ${said}, ${trials.correct[i] ? "right" : "wrong"}`;
    const outcome = element("p", trials.correct[i] ? "yes" : "no", verdict);
    return element("div", "", outcome, element("pre", "", ...prompt), element("pre", "", trials.reply[i] ?? ""));
  }

  function row(i) {
    const facts = [trials.model[i], trials.task[i], trials.query_id[i], `${trials.shots[i]} shots`];
    facts.push(labels.position[i].replace(/^\d/, "position $&"), trials.warned[i] && "warned", trials.intervention[i]);
    const title = element("p", "strong", `${facts.filter(Boolean).join(" · ")} · right answer ${trials.answer[i]}`);
    const pair = element("div", "pair", side(trials.clean[i]), side(isClean(i) ? null : i));
    return element("section", "", title, pair);
  }

  let matches = [];
  let first = 0;

  function show(start) {
    first = start;
    const shown = matches.slice(first, first + PAGE);
    document.getElementById("list").replaceChildren(...shown.map(row));
    const range = matches.length ? `${first + 1}–${first + shown.length} of ` : "";
    document.getElementById("count").textContent = `${range}${matches.length} trials`;
    document.getElementById("back").disabled = first === 0;
    document.getElementById("forward").disabled = first + PAGE >= matches.length;
  }

  function filter() {
    const chosen = Object.keys(labels).map((name) => [labels[name], form.elements[name].value]).filter(([, v]) => v);
    const flipped = (i) => !trials.correct[i] && trials.clean[i] !== null && trials.correct[trials.clean[i]];
    const onlyFlipped = form.elements.flipped.checked;
    const wantsClean = form.elements.position.value === "clean"; // otherwise they stand beside their corrupted trials
    matches = [...trials.model.keys()].filter(
      (i) => isClean(i) === wantsClean && chosen.every(([all, value]) => all[i] === value) && (!onlyFlipped || flipped(i)),
    );
    show(0);
  }

  form.addEventListener("change", filter);
  document.getElementById("back").addEventListener("click", () => show(first - PAGE));
  document.getElementById("forward").addEventListener("click", () => show(first + PAGE));
  filter();
})();
