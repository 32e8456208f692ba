// Sphinx drops numbers from a query. Here a reader may well look for 65539 or 4096, so we put them
// back, and conf.py has them indexed. This listener is added before the one that starts a search.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return; // Only the search page has it.
  const parseWords = Search._parseQuery;
  Search._parseQuery = (query) => {
    const parsed = parseWords(query);
    const [, searchTerms] = parsed;
    for (const word of splitQuery(query)) {
      if (/^\d+$/.test(word)) searchTerms.add(word);
    }
    return parsed;
  };

  // An entry of the index points to a place that holds no text, so quote its page instead.
  const summarise = Search.makeSearchSummary;
  Search.makeSearchSummary = (page, words, place) =>
    summarise(page, words, place) ?? summarise(page, words);

  // A lesson's number is both its entry in the index and a word of its page. List it only once.
  const searchAll = Search._performSearch;
  Search._performSearch = (...query) => {
    const results = searchAll(...query); // Each begins with its page, and ends with its kind.
    const indexed = results.filter((result) => result.at(-1) === "index").map(([page]) => page);
    return results.filter((result) => result.at(-1) !== "text" || !indexed.includes(result[0]));
  };
});
