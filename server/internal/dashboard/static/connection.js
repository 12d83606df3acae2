// Shows how the last call went, and asks for a token when the server wants one.

import { Failure, now, token } from "./api.js";
import { prose } from "./dom.js";
import { capital, exact } from "./format.js";
import { banner } from "./parts.js";
import { patch } from "./patch.js";

const [pulse, trouble, login, field, forget, body] =
  ["pulse", "trouble", "login", "token", "forget", "body"].map((id) => document.getElementById(id));

let lastAnswer;

function show(tone, word, message, asking = false) {
  pulse.className = `pill ${tone}`;
  patch(pulse, word);
  patch(trouble, message);
  body.classList.toggle("stale", Boolean(message));
  document.body.classList.toggle("asking", asking);
  login.hidden = !asking;
  forget.hidden = !token.get();
}

export const showLoading = () => show("", "Loading");

export function showLive() {
  lastAnswer = now();
  show("good", "Live");
}

const refusesHost = (error) => error.status === 403 && error.field === "Host";

export const needsToken = (error) => error.status === 401 || error.status === 403 && !refusesHost(error);

export function showFailure(error) {
  const why = [prose(capital(error.message)), !error.message.endsWith(".") && "."];
  const stale = body.hasChildNodes() && ` What you see is from ${exact(lastAnswer)}.`;
  if (needsToken(error)) {
    const refused = token.get() || error.status === 403;
    token.forget();
    show("warn", "Signed out", refused && banner("bad", "The server refused these credentials.", why), true);
    field.focus();
  } else if (!(error instanceof Failure)) {
    console.error(error);
    show("bad", "Failed", banner("bad", "This page failed.", why, " Reload it."));
  } else if (error.status === 0) {
    show("bad", "Offline", banner("bad", "The server cannot be reached.", why, stale, " Trying again."));
  } else if (refusesHost(error)) {
    show("bad", "Refused", banner("bad", "The server does not answer to this host name.", why));
  } else if (error.status === 429) {
    show("warn", "Slowed", banner("warn", "The server is limiting this page's calls.", why, stale, " Trying again."));
  } else if (error.status < 500) {
    show("bad", "Refused", banner("bad", "The server refused.", why, stale));
  } else {
    show("bad", "Unavailable", banner("bad", "The server cannot answer.", why, stale, " Trying again."));
  }
}

export function watchToken(changed) {
  login.addEventListener("submit", (event) => {
    event.preventDefault();
    token.set(field.value.trim());
    login.reset();
    changed();
  });
  forget.addEventListener("click", () => {
    token.forget();
    changed();
  });
}
