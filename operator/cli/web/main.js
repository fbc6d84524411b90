// Shows the page that the address names: #/KIND/NAMESPACE/NAME?QUERY, or the overview.

import { h } from "./dom.js";
import { flowPage } from "./flow.js";
import { leave } from "./live.js";
import { overviewPage } from "./overview.js";
import { releasePage, serverPage } from "./release.js";
import { Place } from "./resource.js";
import { sitePage } from "./site.js";
import { switchPage } from "./switch.js";

const PAGES = new Map([["GraffSwitch", switchPage], ["BundleRelease", releasePage], ["BundleServer", serverPage], ["CommentCluster", sitePage]]);

function show() {
  leave();
  const address = new URL(location.hash.slice(1).replace(/^[/\\]*/, "/"), location.origin);
  const [, kind, namespace, name] = address.pathname.split("/");
  const place = name && PAGES.has(kind) && new Place({ kind, namespace, name }, address.searchParams);
  const page = !place ? overviewPage : place.query.has("flow") ? flowPage : PAGES.get(kind);
  const trail = place ? [h("span", null, namespace), h("a", { href: place.link() }, name)] : [];
  document.title = place ? `${name} · Graff` : "Graff";
  document.querySelector("nav").replaceChildren(h("a", { href: "#/", class: "home" }, h("img", { src: "/icon.svg", alt: "" }), "Graff"), ...trail);
  document.querySelector("main").replaceChildren(...page(place));
}

function useTheme(theme) {
  document.documentElement.style.colorScheme = theme;
}

document.querySelector("#theme").addEventListener("click", () => {
  const isDark = localStorage.theme ? localStorage.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = isDark ? "light" : "dark";
  useTheme(localStorage.theme);
});
useTheme(localStorage.theme ?? "");
addEventListener("hashchange", show);
show();
