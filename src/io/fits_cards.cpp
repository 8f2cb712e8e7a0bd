#include "io/fits_cards.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace skerry::io {
namespace {

std::string prefix_of(const std::string& key) { return fmt::format("{:<8}= ", key); }

void put(std::vector<std::string>& cards, const std::string& key, const std::string& value) {
  const std::string prefix = prefix_of(key);
  std::erase_if(cards, [&](const std::string& card) { return card.starts_with(prefix); });
  cards.push_back(prefix + value);
}

}  // namespace

void set_card(std::vector<std::string>& cards, const std::string& key, const std::string& text) {
  constexpr std::size_t longest = 67;
  std::string quoted;
  for (std::size_t i = 0; i < text.size() && quoted.size() < longest; ++i) {
    quoted.append(text[i] == '\'' ? 2 : 1, text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
  }
  put(cards, key, fmt::format("'{:<8}'", quoted));
}

void set_card(std::vector<std::string>& cards, const std::string& key, double number) {
  put(cards, key, fmt::format("{:.16E}", number));
}

std::optional<std::string> card_value(const std::vector<std::string>& cards,
                                      const std::string& key) {
  const std::string prefix = prefix_of(key);
  const auto card = std::ranges::find_if(
      cards, [&](const std::string& text) { return text.starts_with(prefix); });
  if (card == cards.end()) return std::nullopt;
  const std::size_t start = card->find_first_not_of(" '", prefix.size());
  std::string value = card->substr(std::min(start, card->size()));
  value.erase(std::min(value.find_first_of("'/"), value.size()));
  value.erase(value.find_last_not_of(' ') + 1);
  return value;
}

}  // namespace skerry::io
