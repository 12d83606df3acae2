// Helps with an agent filter that matches nothing, which it mostly does while it is being typed.

import { link } from "./parts.js";

const mostHints = 5;

// Returns the names of a few agents that contain the filter's text, unless it is a whole name.
export async function similarAgents(read, text) {
  if (!text) return [];
  const names = (await read("status")).status.agents.map((agent) => agent.name);
  return names.includes(text) ? [] : names.filter((name) => name.includes(text.toLowerCase())).sort().slice(0, mostHints);
}

export const agentHint = (view, params, names) => names?.length > 0 &&
  [" Did you mean the agent ", names.map((agent, i) => [i > 0 && " or ", link(view, { ...params, agent, page: "" }, agent)]), "?"];
