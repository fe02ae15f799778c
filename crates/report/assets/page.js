// The report's filters, copy buttons and links. Without this script the page still shows everything.

/**
 * Makes `input` show only those items in its scope that hold all its words. An item has the class that
 * `data-filter` names, and a folding part that holds items has its plural.
 * @param {HTMLInputElement} input
 */
function connectFilter(input) {
  const kind = input.dataset.filter;
  const scope = input.closest(".scope") ?? document;
  /** @type {Map<HTMLDetailsElement, boolean>} Which parts were unfolded before the filter took over. */
  const wasOpen = new Map();
  input.parentElement?.removeAttribute("hidden");
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    let found = 0;
    for (const part of /** @type {NodeListOf<HTMLDetailsElement>} */ (scope.querySelectorAll(`.${kind}s`))) {
      let shown = 0;
      for (const item of part.querySelectorAll(`.${kind}`)) {
        const text = (item.querySelector("summary") ?? item).textContent.toLowerCase();
        if (!item.toggleAttribute("hidden", !words.every((word) => text.includes(word)))) shown++;
      }
      if (!wasOpen.has(part)) wasOpen.set(part, part.open);
      // Unfolding thousands of rows at the first letter would make typing slow.
      part.open = wasOpen.get(part) || (words.length > 0 && shown <= 500);
      part.hidden = shown === 0;
      part.querySelector(".count")?.setAttribute("data-shown", words.length > 0 ? `${shown} of ` : "");
      found += shown;
    }
    if (words.length === 0) wasOpen.clear();
    input.nextElementSibling?.replaceChildren(words.length > 0 ? `${found} found` : "");
  });
}

/**
 * Unfolds the failure that `hash` names, even one that a filter hides.
 * @param {string} hash
 */
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let part = target?.closest("details"); part; part = part.parentElement?.closest("details")) {
    part.open = true;
    part.hidden = false;
  }
  target?.scrollIntoView();
}

document.querySelectorAll("input").forEach(connectFilter);

// Only secure origins, which files are, have a clipboard.
for (const button of navigator.clipboard ? document.querySelectorAll("button") : []) {
  button.hidden = false;
  button.addEventListener("blur", () => button.replaceChildren("Copy"));
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? "");
    button.replaceChildren("Copied");
  });
}

addEventListener("keydown", (event) => {
  if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    document.querySelector("input")?.focus();
  }
});
addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (link) reveal(link.hash);
});
reveal(location.hash);
