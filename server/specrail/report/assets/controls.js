// Table and theme controls. Each `table.listing` sorts by its `data-sort` columns, and collapses
// if it is long.

// Must equal the number of rows that the `.folded` CSS rule leaves visible.
const COLLAPSED_ROW_COUNT = 15;
const collator = new Intl.Collator("en", { numeric: true });

function sortByColumn(header) {
  const table = header.closest("table");
  const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const getSortKey = ({ cells }) =>
    cells[header.cellIndex].dataset.value ?? cells[header.cellIndex].textContent;
  const [body] = table.tBodies;
  body.append(
    ...[...body.rows].sort((a, b) => direction * collator.compare(getSortKey(a), getSortKey(b))),
  );
}

function makeCollapsible(table) {
  const { length } = table.tBodies[0].rows;
  if (length <= COLLAPSED_ROW_COUNT) return;
  const toggle = () => {
    const isCollapsed = table.classList.toggle("folded");
    button.textContent = isCollapsed ? `Show all ${formatNumber(length)}` : "Show fewer";
    button.setAttribute("aria-expanded", !isCollapsed);
  };
  const button = createElement("button", {
    type: "button",
    className: "show-all",
    onclick: toggle,
  });
  table.parentElement.after(button);
  toggle();
}

for (const header of document.querySelectorAll(".listing th[data-sort]")) {
  header.replaceChildren(
    createElement(
      "button",
      { type: "button", onclick: () => sortByColumn(header) },
      header.textContent,
    ),
  );
}
document.querySelectorAll(".listing").forEach(makeCollapsible);

// The theme follows the system preference until the user toggles it. An editor presets its own.

const THEME_KEY = "specrail-theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const { dataset } = document.documentElement;
const isDark = () => (dataset.theme ? dataset.theme === "dark" : prefersDark.matches);
const updateThemeButton = () => getElement("theme").setAttribute("aria-pressed", isDark());

function useStorage(callback) {
  try {
    return callback(localStorage);
  } catch {
    // Storage is unavailable in a sandboxed frame, or if the browser blocks it.
  }
}

const storedTheme = useStorage((storage) => storage.getItem(THEME_KEY));
if (storedTheme) dataset.theme ??= storedTheme;
getElement("theme").addEventListener("click", () => {
  dataset.theme = isDark() ? "light" : "dark";
  useStorage((storage) =>
    isDark() === prefersDark.matches
      ? storage.removeItem(THEME_KEY)
      : storage.setItem(THEME_KEY, dataset.theme),
  );
  updateThemeButton();
});
prefersDark.addEventListener("change", updateThemeButton);
updateThemeButton();
