#include <algorithm>

#include "core/error.hpp"
#include "program/batch.hpp"

namespace rankfold::program {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view blanks = " \t\r";
constexpr std::string_view escaped_in_double_quotes = "\"\\$`";

/// Takes one word off the front of `line`.
std::string take_word(std::string_view& line) {
  std::string word;
  char quote = 0;
  for (; !line.empty() && (quote || blanks.find(line[0]) == blanks.npos); line.remove_prefix(1)) {
    const char letter = line[0];
    const char next = line.size() > 1 ? line[1] : '\r';
    if (letter == '\0') throw InputError("this is not a text file; save it as UTF-8");
    if (quote ? letter == quote : letter == '"' || letter == '\'') {
      quote = quote ? '\0' : letter;
    } else if (letter == '\\' && (!quote || (quote == '"' && escaped_in_double_quotes.find(next) != line.npos))) {
      if (next == '\r') throw InputError("it ends in a backslash, but each command must stay on one line");
      word += next;
      line.remove_prefix(1);
    } else {
      word += letter;
    }
  }
  if (quote) throw InputError("a {} quote is not closed", quote);
  return word;
}

std::vector<std::string> split_words(std::string_view line) {
  std::vector<std::string> words;
  while (true) {
    line.remove_prefix(std::min(line.find_first_not_of(blanks), line.size()));
    if (line.empty() || line[0] == '#') return words;
    words.push_back(take_word(line));
  }
}

}  // namespace

std::vector<BatchLine> parse_batch_file(std::string_view text, const std::string& name) {
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  std::vector<BatchLine> lines;
  for (Index number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    try {
      std::vector<std::string> words = split_words(line);
      if (words.size() > 1 && words[0] == "rankfold") words.erase(words.begin());
      if (!words.empty()) lines.push_back({number, std::move(words)});
    } catch (const InputError& error) {
      throw InputError("{}, line {}: {}", name, number, error.what());
    }
  }
  return lines;
}

}  // namespace rankfold::program
