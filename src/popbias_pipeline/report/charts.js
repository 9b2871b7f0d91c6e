// Draws each .chart from the JSON within it, follows links to its terms, and makes it fit to print.
const PRINTED_WIDTH = 680;
// A forced dark theme darkens a background but not the labels on it. It leaves a drawn shape alone.
const BACKDROP = {
  type: "rect", xref: "paper", yref: "paper", x0: -9, x1: 9, y0: -9, y1: 9,
  layer: "below", fillcolor: "#fff", line: { width: 0 },
};
const charts = [...document.querySelectorAll(".chart")];

function draw(chart, width) {
  const { data, layout } = (chart.figure ??= JSON.parse(chart.firstChild.textContent));
  // Fixed axes leave a swipe to the page, which then scrolls.
  const axis = { fixedrange: true, automargin: true, gridcolor: "#ececec", zeroline: false, hoverformat: ".4~g" };
  const names = data.filter((trace) => trace.showlegend).map((trace) => trace.name.length);
  const perLine = Math.max(1, Math.floor((width - 70) / (55 + 6.5 * Math.max(...names))));
  const legend = 20 * Math.ceil(names.length / perLine) + 15;
  const isDate = /^\d{4}-\d\d-\d\dT/.test(data[0]?.x[0]);
  return Plotly.react(chart, data, {
    width,
    height: 290 + legend,
    margin: { l: 55, r: 15, t: legend, b: 45 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1d2329" },
    shapes: [BACKDROP],
    hoverlabel: { namelength: -1 },
    dragmode: false,
    showlegend: true,
    legend: { orientation: "h", y: 1, yanchor: "bottom", tracegroupgap: 0, maxheight: 1000 },
    xaxis: { ...axis, ...layout.xaxis, ...(isDate && { hoverformat: "%Y-%m-%d" }) },
    yaxis: { ...axis, ...layout.yaxis },
  }, { displayModeBar: false });
}

function markWideTables() {
  for (const box of document.querySelectorAll(".scroll")) box.classList.toggle("wide", box.scrollWidth > box.clientWidth);
}

function fitScreen() {
  markWideTables();
  return Promise.all(charts.filter((chart) => !chart.closest("details:not([open])")).map((chart) => draw(chart, chart.clientWidth)));
}

// MLflow shows a page in a frame whose address cannot change, so links are followed by hand.
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  event.preventDefault();
  const target = document.getElementById(link.getAttribute("href").slice(1));
  if (!target) return;
  try {
    history.pushState(null, "", link.getAttribute("href"));  // so that Back returns to the term
  } catch {}
  target.closest("details").open = true;
  target.scrollIntoView();
});

let isPrinting = false;
addEventListener("beforeprint", () => {
  isPrinting = true;
  document.querySelectorAll("details").forEach((section) => (section.open = true));
  for (const chart of charts) draw(chart, PRINTED_WIDTH / Math.min(chart.parentNode.children.length, 2));
});

(async () => {
  const bytes = Uint8Array.from(atob(document.getElementById("plotly").textContent), (c) => c.charCodeAt(0));
  const script = document.createElement("script");
  script.text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(script);
  await fitScreen();
  addEventListener("resize", () => matchMedia("print").matches || fitScreen());
  addEventListener("toggle", () => isPrinting || fitScreen(), true);
  addEventListener("afterprint", () => ((isPrinting = false), fitScreen()));
  document.body.dataset.drawn = "yes";
})();
