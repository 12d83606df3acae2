// Reads the REST API, with the token that this tab was given.

const tokenKey = "tenure.token";
const replyTimeout = 10_000;

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

// A call that failed. Its status is 0 if no answer came, and its field names the part of the request at fault.
export class Failure extends Error {
  constructor(message, status = 0, retryAfter = 0, field = "") {
    super(message);
    this.status = status;
    this.retryAfter = retryAfter;
    this.field = field;
  }
}

let skew = 0;

// The time by the server's clock, which all timestamps come from.
export const now = () => Date.now() + skew;

function noteClock(reply) {
  const ahead = Date.parse(reply.headers.get("Date")) - Date.now();
  skew = Math.abs(ahead) > 3000 ? ahead : 0; // the header is too coarse to correct less
}

// Leaves out empty values, and repeats a key for each value of an array.
export const query = (params) => new URLSearchParams(
  Object.entries(params).flatMap(([key, value]) => [value].flat().filter(Boolean).map((one) => [key, one]))).toString();

export async function get(signal, route, params = {}) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const timeout = AbortSignal.timeout(replyTimeout);
  let reply, text;
  try {
    reply = await fetch(`v1/${route}?${query(params)}`, { headers, cache: "no-store", signal: AbortSignal.any([signal, timeout]) });
    text = await reply.text();
  } catch {
    throw new Failure(timeout.aborted
      ? `${location.host} gave no answer in ${replyTimeout / 1000} seconds.`
      : `There is no connection to ${location.host}.`);
  }
  noteClock(reply);
  let body;
  try {
    body = JSON.parse(text);
  } catch {
    throw new Failure(`Something other than Tenure answered at ${location.host}, with HTTP status ${reply.status}.`);
  }
  if (!reply.ok) {
    const retryAfter = 1000 * Number(reply.headers.get("Retry-After")) || 0;
    throw new Failure(body?.message ?? `HTTP status ${reply.status}`, reply.status, retryAfter, body?.details?.[0]?.metadata?.field);
  }
  return body;
}
