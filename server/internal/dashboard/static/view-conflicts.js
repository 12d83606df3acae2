// Who was refused what.

import { objectParts, objectQuery } from "./address.js";
import { h } from "./dom.js";
import { chip, filters, textField } from "./filters.js";
import { pageQuery, pager } from "./pager.js";
import { card, empty, heading, objectName } from "./parts.js";
import { conflictTable } from "./tables.js";

export const conflicts = {
  tab: "conflicts",
  title: () => "Conflicts",
  head: (params) => [
    heading("", "Conflicts"),
    h("p", { class: "lead" }, "Agents that asked for what another owns. Each is listed until an hour after its last refusal."),
    filters(textField("Owner or refused agent", "agent")),
    h("div", { class: "chips" }, chip("conflicts", params, objectParts, "Over ", objectName(params))),
  ],
  load: (read, params) => read("conflicts", { agent: params.agent, withAspects: "true", ...objectQuery(params), ...pageQuery(params) }),
  render: (page, params) => [
    card("", page.conflicts.length > 0 ? conflictTable(page.conflicts) : empty("There are no conflicts here.")),
    pager("conflicts", params, page.nextPageToken),
  ],
};
