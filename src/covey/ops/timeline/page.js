// Draws the data that page.py embeds. Text enters the document only by textContent, never as markup.
// Times are milliseconds since data.start. A row is an index into data.times, .from, .styles and .texts.
"use strict";
addEventListener("DOMContentLoaded", () => {
  const $ = (id) => document.getElementById(id);
  const data = JSON.parse($("data").textContent);
  const ROW_HEIGHT = 20, MAX_ZOOM = 256, STYLES = ["line", "entry", "alert", "fault"];
  const lanes = $("lanes"), log = $("log"), laneElements = [];
  let shown = []; // the rows that pass the filters
  let selected = 0; // an index into `shown`
  let cursor = 0, lane = -1, zoom = 1, lowerTexts = null;

  const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
  const percent = (time) => `${(time / data.length) * 100}%`;
  const clock = (time) => new Date(data.start + time).toISOString().slice(11, 23);
  const seconds = (time) => `${+(time / 1000).toFixed(3)} s`;
  const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
  const sourceOf = (row) => data.sources[data.from[row]];
  const isLandmark = (row) => data.styles[row] >= 2;

  function add(parent, className, text = "", tag = "div") {
    const element = parent.appendChild(document.createElement(tag));
    element.className = className;
    element.textContent = text;
    return element;
  }

  // The lanes

  function addLane(className, name) {
    const element = add($("chart"), `lane ${className}`);
    add(element, "name", name).title = name;
    return add(element, "track");
  }

  function addSpan(track, className, [label, start, end]) {
    const element = add(track, className);
    element.style.left = percent(start);
    element.style.width = percent(end - start);
    element.title = `${label}, from ${clock(start)} for ${seconds(end - start)}`;
  }

  function drawFaults() {
    const tracks = []; // faults that overlap get a lane each
    for (const fault of data.faults) {
      let free = tracks.find((each) => each.end <= fault[1]);
      if (!free) tracks.push((free = { track: addLane("group", tracks.length ? "" : "faults") }));
      if (free.caption) free.caption.style.cssText += `overflow: hidden; width: ${percent(fault[1] - free.start)}`;
      addSpan(free.track, "fault-bar", fault);
      Object.assign(free, { start: fault[1], end: fault[2], caption: add(free.track, "caption", fault[0]) });
      free.caption.style.left = percent(fault[1]);
    }
  }

  function drawLanes() {
    data.lanes.forEach((each, index) => {
      if (each.workload !== data.lanes[index - 1]?.workload) addLane("group", each.workload);
      const track = addLane("", each.pod), element = track.parentNode;
      for (const bar of each.bars) addSpan(track, `bar ${bar[0]}`, bar);
      for (const fault of each.faults) addSpan(track, "band", fault);
      for (const [text, time] of each.exits) {
        Object.assign(add(track, "cross", "×"), { title: text }).style.left = percent(time);
      }
      const states = each.bars.slice(-8).map((bar) => bar[0]).join(", ");
      Object.assign(element, { id: `lane-${index}`, role: "option", ariaLabel: `${each.pod}: ${states}` });
      laneElements.push(element);
    });
  }

  function drawAxis() {
    const wanted = data.length / Math.max(1, axis.clientWidth / 90), power = 10 ** Math.floor(Math.log10(wanted));
    const step = Math.max(1, [1, 2, 5, 10].find((factor) => factor * power >= wanted) * power);
    axis.replaceChildren();
    for (let time = 0; time < data.length; time += step) add(axis, "tick", seconds(time)).style.left = percent(time);
    moveCursor(cursor);
  }

  function moveCursor(time) {
    cursor = clamp(time, 0, data.length);
    const x = (cursor / data.length) * axis.clientWidth, label = axis.previousSibling.offsetWidth;
    const visible = lanes.clientWidth - label;
    $("cursor").style.left = `${Math.min(x, axis.clientWidth - 1) + label}px`;
    if (x < lanes.scrollLeft || x > lanes.scrollLeft + visible) lanes.scrollLeft = x - visible / 2;
  }

  function zoomBy(factor) {
    zoom = clamp(zoom * factor, 1, MAX_ZOOM);
    $("chart").style.width = `${zoom * 100}%`;
    drawAxis();
    lanes.scrollLeft = (cursor / data.length) * axis.clientWidth - lanes.clientWidth / 2;
  }

  function selectLane(index) {
    laneElements[lane]?.removeAttribute("aria-selected");
    lane = index;
    if (lane < 0) return lanes.removeAttribute("aria-activedescendant");
    const left = lanes.scrollLeft;
    laneElements[lane].ariaSelected = "true";
    laneElements[lane].scrollIntoView({ block: "nearest" });
    lanes.scrollLeft = left;
    lanes.setAttribute("aria-activedescendant", laneElements[lane].id);
  }

  // The log. Only the rows in view are in the document.

  function drawRows() {
    const first = Math.max(0, Math.floor(log.scrollTop / ROW_HEIGHT) - 5);
    const end = Math.min(shown.length, first + Math.ceil(log.clientHeight / ROW_HEIGHT) + 10);
    $("rows").replaceChildren();
    $("rows").style.top = `${first * ROW_HEIGHT}px`;
    for (let index = first; index < end; index++) {
      const row = shown[index], element = add($("rows"), `row ${STYLES[data.styles[row]]}`);
      for (const text of [clock(data.times[row]), sourceOf(row).label, data.texts[row].replaceAll("\n", " ")]) {
        add(element, "", text, "span");
      }
      Object.assign(element, { id: `row-${index}`, role: "option", ariaSelected: String(index === selected) });
    }
  }

  function selectRow(index, centre = false) {
    selected = clamp(index, 0, shown.length - 1);
    const row = shown[selected], top = selected * ROW_HEIGHT, height = log.clientHeight - ROW_HEIGHT;
    log.scrollTop = centre ? top - height / 2 : clamp(log.scrollTop, top - height, top);
    log.setAttribute("aria-activedescendant", `row-${selected}`);
    $("detail").textContent = shown.length ? `${sourceOf(row).label}: ${data.texts[row]}` : "Nothing matches.";
    drawRows();
  }

  // Selects a row, and shows its time and its pod in the lanes.
  function goToRow(index, centre = false) {
    selectRow(index, centre);
    if (!shown.length) return;
    selectLane(data.lanes.findIndex((each) => each.pod === sourceOf(shown[selected]).pod));
    moveCursor(data.times[shown[selected]]);
  }

  // Selects the row that is nearest in time: among the selected pod's, if it has one in view from there.
  function goToTime(time) {
    moveCursor(time);
    const pod = data.lanes[lane]?.pod, distance = (index) => Math.abs(data.times[shown[index]] - cursor);
    let nearest = 0, own = -1;
    shown.forEach((row, index) => {
      if (distance(index) < distance(nearest)) nearest = index;
      if (sourceOf(row).pod === pod && (own < 0 || distance(index) < distance(own))) own = index;
    });
    const isClose = own >= 0 && distance(own) - distance(nearest) <= data.length / zoom / 100;
    selectRow(isClose ? own : nearest, true);
  }

  function goToLandmark(step) {
    for (let index = selected + step; index >= 0 && index < shown.length; index += step) {
      if (isLandmark(shown[index])) return goToRow(index, true);
    }
  }

  function filter() {
    const pod = $("pod").value, text = $("text").value.toLowerCase(), entriesOnly = $("entries-only").checked;
    const before = shown[selected];
    if (text) lowerTexts ??= data.texts.map((each) => each.toLowerCase());
    const named = data.sources.map((source) => source.label.toLowerCase().includes(text));
    shown = [];
    for (let row = 0; row < data.times.length; row++) {
      const isOfPod = !pod || sourceOf(row).pod === pod || STYLES[data.styles[row]] === "fault";
      const hasText = named[data.from[row]] || lowerTexts[row].includes(text);
      if (isOfPod && hasText && (data.styles[row] || !entriesOnly)) shown.push(row);
    }
    $("count").value = count(shown.length, "line");
    $("spacer").style.height = `${shown.length * ROW_HEIGHT}px`;
    if (shown.includes(before)) selectRow(shown.indexOf(before), true);
    else goToTime(cursor);
  }

  function togglePod(pod) {
    $("pod").value = $("pod").value === pod ? "" : pod;
    filter();
  }

  // Input

  function onKeys(target, actions) {
    target.addEventListener("keydown", (event) => {
      const isTyping = event.target.matches("input[type=search], select") && event.key !== "Escape";
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
      event.preventDefault();
      actions[event.key]();
    });
  }

  function listen() {
    const page = () => Math.floor(log.clientHeight / ROW_HEIGHT) - 1, step = () => data.length / zoom / 50;
    const stepLane = (by) => {
      selectLane(Math.min(Math.max(0, lane + by), data.lanes.length - 1));
      goToTime(cursor);
    };
    onKeys(log, {
      ArrowDown: () => goToRow(selected + 1),
      ArrowUp: () => goToRow(selected - 1),
      PageDown: () => goToRow(selected + page()),
      PageUp: () => goToRow(selected - page()),
      Home: () => goToRow(0),
      End: () => goToRow(shown.length - 1),
      Enter: () => shown.length && togglePod(sourceOf(shown[selected]).pod),
    });
    onKeys(lanes, {
      ArrowDown: () => stepLane(1),
      ArrowUp: () => stepLane(-1),
      ArrowRight: () => goToTime(cursor + step()),
      ArrowLeft: () => goToTime(cursor - step()),
      Home: () => goToTime(0),
      End: () => goToTime(data.length),
      Enter: () => lane >= 0 && togglePod(data.lanes[lane].pod),
    });
    onKeys(document, {
      "/": () => $("text").focus(),
      n: () => goToLandmark(1),
      p: () => goToLandmark(-1),
      "+": () => zoomBy(2),
      "=": () => zoomBy(2),
      "-": () => zoomBy(0.5),
      Escape: () => {
        $("filters").reset();
        filter();
        log.focus();
      },
    });
    lanes.addEventListener("click", ({ target, clientX }) => {
      if (!target.closest(".lane")) return;
      selectLane(laneElements.indexOf(target.closest(".lane")));
      const { left, width } = axis.getBoundingClientRect();
      if (target.closest(".track")) goToTime(((clientX - left) / width) * data.length);
      else if (lane >= 0) togglePod(data.lanes[lane].pod);
    });
    log.addEventListener("click", ({ target }) => {
      const row = target.closest(".row");
      if (row && getSelection().isCollapsed) goToRow(Number(row.id.slice("row-".length)));
    });
    log.addEventListener("scroll", drawRows);
    $("filters").addEventListener("input", filter);
    $("filters").addEventListener("submit", (event) => {
      event.preventDefault();
      log.focus();
    });
    $("zoom-in").addEventListener("click", () => zoomBy(2));
    $("zoom-out").addEventListener("click", () => zoomBy(0.5));
    new ResizeObserver(() => [drawAxis(), drawRows()]).observe(log);
  }

  document.title = $("title").textContent = data.title;
  const began = new Date(data.start).toISOString().slice(0, 19).replace("T", " ");
  $("summary").textContent = `${began} UTC, ${count(data.lanes.length, "pod")}`;
  $("why").firstChild.textContent = `At the end, ${data.why.split("\n")[0]}`;
  $("why").lastChild.textContent = data.why;
  $("notes").textContent = data.notes.join(" ");
  const widest = data.sources.reduce((most, source) => Math.max(most, source.label.length), 0);
  log.style.setProperty("--source", `${Math.min(widest, 32) + 1}ch`);
  for (const pod of new Set([...data.lanes, ...data.sources].map((each) => each.pod))) {
    if (pod) add($("pod"), "", pod, "option").value = pod;
  }
  const axis = addLane("axis", "");
  drawFaults();
  drawLanes();
  drawAxis();
  filter();
  const first = shown.findIndex(isLandmark);
  goToRow(first < 0 ? shown.length - 1 : first, true);
  listen();
  log.focus();
});
