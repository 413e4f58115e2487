// Lets the reader sort every table whose first row is all <th>, and filter the long ones.
// Rows in <tfoot> stay put. A row with a cell that spans columns belongs to the row above it:
// together they are one record, which is a list of rows. A table of the class "ordered" keeps its order.
(() => {
  const MOST_RECORDS_WITHOUT_FILTER = 15;
  const SHEET_WIDTH = 680; // pixels between the margins of A4, which is narrower than Letter
  const MISSING = /^(n\/a\b.*|not tested|)$/;
  // The first number of "61.2% (3.1%)", "1,035", "< 0.001" or "2e-05", but not of "7Networks_LH".
  const NUMBER = /^[<>≤≥]?\s*([-+]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?)(?![\w.])/;
  const collator = new Intl.Collator("en", { numeric: true });

  function create(tag, properties = {}) {
    return Object.assign(document.createElement(tag), properties);
  }

  // What a cell sorts by: its text, and its number or null. A missing value has no key.
  function sortKey(cell) {
    const text = (cell?.textContent ?? "").trim().replaceAll("−", "-");
    if (MISSING.test(text)) return null;
    const match = NUMBER.exec(text);
    return { text, number: match ? Number(match[1].replaceAll(",", "")) : null };
  }

  // Numbers come before words.
  function compareKeys(first, second) {
    if (first.number === second.number) return collator.compare(first.text, second.text);
    if (first.number === null) return 1;
    if (second.number === null) return -1;
    return first.number - second.number;
  }

  // Missing values come last in both orders.
  function sorted(records, column, order) {
    const keyed = records.map((record) => ({ record, key: sortKey(record[0].cells[column]) }));
    const known = keyed.filter(({ key }) => key !== null);
    const missing = keyed.filter(({ key }) => key === null);
    const sign = order === "ascending" ? 1 : -1;
    known.sort((first, second) => sign * compareKeys(first.key, second.key));
    return known.concat(missing).map(({ record }) => record);
  }

  // Ascending, descending, then the page's first order again, which is null.
  function nextOrder(order) {
    if (order === "ascending") return "descending";
    if (order === "descending") return null;
    return "ascending";
  }

  function addSorting(header, body, records) {
    for (const cell of header.cells) {
      const button = create("button", { type: "button" });
      button.append(...cell.childNodes);
      cell.append(button);
      cell.addEventListener("click", () => {
        const order = nextOrder(cell.getAttribute("aria-sort"));
        for (const other of header.cells) other.removeAttribute("aria-sort");
        let inOrder = records;
        if (order) {
          cell.setAttribute("aria-sort", order);
          inOrder = sorted(records, cell.cellIndex, order);
        }
        for (const record of inOrder) body.append(...record);
      });
    }
  }

  function searchableText(record) {
    const cells = record.flatMap((row) => Array.from(row.cells));
    return cells.map((cell) => cell.textContent).join(" ").toLowerCase();
  }

  function addFilter(frame, records) {
    const box = create("input", {
      type: "search",
      placeholder: "Filter rows",
      ariaLabel: "Filter the table's rows",
    });
    const count = create("output");
    const line = create("p", { className: "filter quiet" });
    line.append(box, count);
    frame.before(line);
    const texts = records.map(searchableText);
    box.addEventListener("input", () => {
      const terms = box.value.toLowerCase().match(/\S+/g) ?? [];
      let shown = 0;
      records.forEach((record, i) => {
        const matches = terms.every((term) => texts[i].includes(term));
        for (const row of record) row.hidden = !matches;
        if (matches) shown += 1;
      });
      // The count is printed too, so that a filtered table cannot pass for the whole.
      count.value = terms.length ? `${shown} of ${records.length} rows match “${terms.join(" ")}”` : "";
    });
  }

  // A wide table scrolls by itself, in a frame, and not with the page.
  function addFrame(table) {
    if (table.parentElement.matches(".wide")) return;
    const frame = create("div", { className: "wide" });
    table.before(frame);
    frame.append(table);
  }

  // A printer repeats <thead> on every page.
  function moveToHead(table, header) {
    header.remove();
    table.createTHead().prepend(header);
    for (const cell of header.cells) cell.scope = "col";
  }

  function readRecords(table) {
    const records = [];
    for (const row of table.querySelectorAll(":scope > tbody > tr")) {
      const spansColumns = Array.from(row.cells).some((cell) => cell.colSpan > 1);
      if (spansColumns && records.length > 0) records.at(-1).push(row);
      else records.push([row]);
    }
    return records;
  }

  // Paper cannot scroll, so a table that is wider than the sheet is shrunk to fit.
  function fitToSheet(table) {
    table.style.cssText = "width: min-content; font-size: 8.5pt";
    const narrowest = table.offsetWidth;
    table.style.cssText = `--fit: ${Math.min(1, SHEET_WIDTH / narrowest)}`;
  }

  for (const table of document.querySelectorAll("table")) {
    addFrame(table);
    const header = table.rows[0];
    if (!header || header.querySelector("td")) continue;
    moveToHead(table, header);
    if (table.matches(".ordered")) continue;
    const records = readRecords(table);
    if (records.length > 1) addSorting(header, table.tBodies[0], records);
    if (records.length > MOST_RECORDS_WITHOUT_FILTER) addFilter(table.parentElement, records);
  }
  addEventListener("beforeprint", () => {
    for (const table of document.querySelectorAll("table")) fitToSheet(table);
  });
})();
