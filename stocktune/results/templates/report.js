function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const rising = heading.getAttribute("aria-sort") !== "ascending";
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    // Empty cells go last in either direction.
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
    const numeric = a.dataset.number && b.dataset.number;
    const order = numeric ? a.dataset.number - b.dataset.number : a.textContent.localeCompare(b.textContent);
    return rising ? order : -order;
  });
  body.append(...rows);
}

for (const heading of document.querySelectorAll("th")) {
  const numbers = `td:nth-child(${heading.cellIndex + 1})[data-number]`;
  heading.classList.toggle("numeric", heading.closest("table").querySelector(numbers) !== null);
  heading.addEventListener("click", () => sortBy(heading));
}

// Drawing waits a turn, so that the verdicts and tables show first.
setTimeout(() => {
  for (const chart of document.querySelectorAll(".chart")) {
    const { traces, layout } = JSON.parse(chart.nextElementSibling.textContent);
    const look = {
      margin: { l: 10, r: 10, t: 10, b: 10 },
      font: { family: "system-ui, sans-serif", size: 11 },
      legend: { orientation: "h", yanchor: "bottom", y: 1.01 },
      hovermode: "closest",
    };
    Plotly.newPlot(chart, traces, { ...look, ...layout }, { responsive: true, displayModeBar: false });
  }
});
