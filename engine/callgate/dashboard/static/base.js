// The cookie is valid only under a random path, the base (see access.py). This keeps the base out of the address bar,
// so that a view's URL holds no secret and outlasts a restart. Unlike a cookie, localStorage belongs to one port.

const { base } = document.currentScript.dataset;
const plainUrl = () => location.pathname.replace(/^\/~[\w-]+/, "") + location.search + location.hash;

if (base) {
  localStorage.setItem("base", base);
  history.replaceState(null, "", location.origin + plainUrl());
  addEventListener("pagehide", () => sessionStorage.setItem(`scroll ${plainUrl()}`, scrollY));
  const scroll = sessionStorage.getItem("return to");
  sessionStorage.removeItem("return to");
  if (scroll) addEventListener("load", () => scrollTo(0, scroll));
} else if (base === undefined) {
  // This is the page that refuses. A plain URL was opened, so try it under the base.
  const known = localStorage.getItem("base");
  if (known && !location.pathname.startsWith(known)) {
    // Back and Reload come this way too, and the browser does not keep the reader's place across it.
    const isReturn = performance.getEntriesByType("navigation")[0].type !== "navigate";
    if (isReturn) sessionStorage.setItem("return to", sessionStorage.getItem(`scroll ${plainUrl()}`) ?? "");
    location.replace(known + plainUrl());
  }
}
