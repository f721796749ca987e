// A field for each level of a scope, so that nobody has to escape a slash.
import { caller } from "./api.js";
import { joinScope, splitScope } from "./format.js";
import { field, input, offer } from "./forms.js";

export const LEVELS = ["Org", "Project", "User", "Session"];

export function scopeFields(depth) {
  const [org] = splitScope(caller.scope);
  const inputs = LEVELS.slice(0, depth).map((_, at) => input(at === 0 && org ? { value: org, readonly: true } : {}));
  return {
    inputs,
    fields: inputs.map((control, at) => field(LEVELS[at], control)),

    // Offers the first `most` levels, and demands the first `least`.
    ask(least, most) {
      inputs.forEach((control, at) => {
        offer(control, at < most);
        control.required = at < least;
        control.placeholder = at < least ? "" : "optional";
      });
    },

    // Names are taken as typed. A gap is refused, as it would move a name to a wider level.
    value() {
      const names = inputs.map((control) => (control.disabled ? "" : control.value));
      const gap = names.indexOf("");
      if (gap >= 0 && names.slice(gap).some(Boolean))
        throw new Error(`name the ${LEVELS[gap].toLowerCase()} too`);
      return joinScope(names);
    },
  };
}
