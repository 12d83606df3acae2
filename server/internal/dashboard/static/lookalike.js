// Finds the characters by which a name could pass for another.

// Letters of other scripts that are drawn like Latin ones.
const foreign = /[\p{Script=Cyrillic}\p{Script=Greek}\p{Script=Armenian}\p{Script=Cherokee}]/u;
const likeLatin = /^[\dсеԁһіјӏорԛѕԝхуаАВСЕНІЈКМОРЅТХУΑΒΕΖΗΙΚΜΝΟΡΤΥΧονρ]+$/u;

const shapeless = /[\p{Default_Ignorable_Code_Point}\u2800]/u;
const likeASCII = /[\p{Zs}\p{Pd}\u0131\u0251\u0261\u02bc\u2018\u2019\u2044\u2212\u2215\u2236]/u;
const isASCII = (char) => char < "\x80";

// Persian, Indic scripts and emoji need a joiner or a selector after one of their own characters.
const shapesItsNeighbour = (char, before) => /[\u200c\u200d\ufe0f]/.test(char) && /[^\p{Script=Latin}\p{ASCII}\u200c\u200d]/u.test(before ?? "") && !foreign.test(before);

function isSuspect(char, before, word) {
  if (isASCII(char)) return char === " " && before === " ";
  if (shapeless.test(char)) return !shapesItsNeighbour(char, before);
  if (foreign.test(char) && (/\p{Script=Latin}/u.test(word) || likeLatin.test(word))) return true;
  // An accent that is written apart from its letter is the other spelling of an accented letter.
  if (/\p{M}/u.test(char)) return !/\p{M}/u.test(word.normalize("NFC"));
  return likeASCII.test(char) || /^\p{ASCII}+$/u.test(char.normalize("NFKC")) || char !== char.normalize("NFC");
}

// Splits text into runs, each a pair of its text and whether it is suspect.
export function suspectRuns(text) {
  const runs = [];
  let before;
  for (const word of text.match(/[\p{L}\p{M}\p{N}]+|./gsu) ?? []) {
    for (const char of word) {
      const suspect = isSuspect(char, before, word);
      if (runs.at(-1)?.[1] === suspect) runs.at(-1)[0] += char;
      else runs.push([char, suspect]);
      before = char;
    }
  }
  return runs;
}
