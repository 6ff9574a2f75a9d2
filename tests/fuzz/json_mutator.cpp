#include "fuzz/json_mutator.h"

#include <array>
#include <limits>

namespace lodger::fuzz {
namespace {

// Json gives only constant access, and a copy of each level on the way down would cost more than a run.
Json::Object& EditableObject(Json& value) { return const_cast<Json::Object&>(value.AsObject("")); }
Json::Array& EditableArray(Json& value) { return const_cast<Json::Array&>(value.AsArray("")); }

}  // namespace

int64_t JsonMutator::NumberNear(int64_t number) {
  const auto bits = static_cast<uint64_t>(number);  // which may wrap
  const uint64_t power = uint64_t{1} << (Below(2) == 0 ? Below(13) : Below(64));
  const std::array<uint64_t, 10> choices = {bits + 1, bits - 1,  bits * 2,  bits / 2, 0 - bits,
                                            power,    power - 1, power + 1, Below(4), Below(44)};
  return static_cast<int64_t>(choices[Below(choices.size())]);
}

std::string JsonMutator::Changed(std::string text) {
  return Below(3) == 0 ? words_[Below(words_.size())] : mutate_text_(std::move(text));
}

Json JsonMutator::Fresh(int depth) {
  constexpr auto kReals = std::to_array<double>({0.0, -0.0, 0.5, -1.5, 0.1, 1.0, 1e-7, 1e-46, 5e-324, 3e9, 1e19, 4e38,
                                                 -1e300, std::numeric_limits<double>::max()});
  switch (Below(depth > 0 ? 10 : 7)) {
    case 0:
      return Below(4) == 0 ? Json(Json::BigInteger{"18446744073709551616", 0x1p64}) : Json();
    case 1:
      return Below(2) == 0;
    case 2:
    case 3:
      return NumberNear(1);
    case 4:
      return kReals[Below(kReals.size())];
    case 5:
    case 6:
      return Changed("");
    case 7:
      return Json::Array(Below(4), Fresh(depth - 1));
    default:
      return Json::Object(Below(2), {words_[Below(words_.size())], Fresh(depth - 1)});
  }
}

Json* JsonMutator::ChildOf(Json& value) {
  if (value.is_array() && !value.AsArray("").empty()) return &EditableArray(value)[Below(value.AsArray("").size())];
  if (!value.is_object() || value.AsObject("").empty()) return nullptr;
  return &EditableObject(value)[Below(value.AsObject("").size())].second;
}

Json& JsonMutator::Somewhere(Json& root) {
  Json* child = Below(4) != 0 ? ChildOf(root) : nullptr;
  return child != nullptr ? Somewhere(*child) : root;
}

void JsonMutator::MutateObject(Json::Object& members) {
  const size_t choice = members.empty() ? 0 : Below(7);
  if (choice < 3) {
    std::string key = words_[Below(words_.size())];
    // GGUF's keys begin with the architecture's name, and tensors with their layer's.
    if (const std::string near = members.empty() ? "" : members[Below(members.size())].first; Below(3) != 0) {
      key.insert(0, near.substr(0, (Below(2) == 0 ? near.find('.') : near.rfind('.')) + 1));
    }
    members.emplace_back(std::move(key), Fresh(2));
    return;
  }
  const auto member = members.begin() + static_cast<ptrdiff_t>(Below(members.size()));
  if (choice == 3) member->first = Changed(member->first);
  if (choice == 4) members.push_back({Changed(member->first), member->second});
  if (choice > 4) members.erase(member);
}

void JsonMutator::MutateArray(Json::Array& items) {
  const size_t choice = items.empty() ? 0 : Below(6);
  const auto item = items.begin() + static_cast<ptrdiff_t>(items.empty() ? 0 : Below(items.size()));
  if (choice == 0) items.insert(item, Fresh(2));
  if (choice == 1) items.insert(items.end(), Below(8) == 0 ? Below(70) : 1, Json(*item));
  if (choice == 2) std::swap(*item, items[Below(items.size())]);
  if (choice == 3) items.erase(item, items.end());
  if (choice > 3) items.erase(item);
}

void JsonMutator::Mutate(Json& root) {
  Json& value = Somewhere(root);
  const size_t choice = Below(&value == &root ? 7 : 10);
  if (choice == 9) {
    value = Json(Somewhere(root));
  } else if (choice == 8 && Below(3) == 0) {
    value = Below(2) == 0 ? Json(Json::Array(1, value)) : Json(Json::Object{{words_[Below(words_.size())], value}});
  } else if (choice < 7 && value.is_object()) {
    MutateObject(EditableObject(value));
  } else if (choice < 7 && value.is_array()) {
    MutateArray(EditableArray(value));
  } else if (choice < 7 && value.is_string()) {
    value = Changed(value.AsString(""));
  } else if (choice < 7 && value.is_integer()) {
    value = NumberNear(value.AsInteger(""));
  } else if (choice < 7 && value.is_bool()) {
    value = !value.AsBool("");
  } else {
    value = Fresh(2);
  }
}

void JsonMutator::Graft(const Json& donor, Json& root) {
  if (donor.is_array() && root.is_array() && !donor.AsArray("").empty()) {
    const Json& item = donor.AsArray("")[Below(donor.AsArray("").size())];
    Json* own = Below(2) == 0 ? ChildOf(root) : nullptr;
    return own != nullptr ? Graft(item, *own) : EditableArray(root).push_back(item);
  }
  if (!donor.is_object() || !root.is_object() || donor.AsObject("").empty()) {
    root = donor;
    return;
  }
  const auto& [key, value] = donor.AsObject("")[Below(donor.AsObject("").size())];
  if (root.Find(key) == nullptr || Below(4) == 0) return root.Set(key, value);
  Graft(value, const_cast<Json&>(*root.Find(key)));
}

void ReplaceNumber(Json& value, int64_t from, int64_t to) {
  if (value.is_integer() && value.AsInteger("") == from) value = to;
  if (value.is_array()) {
    for (Json& item : EditableArray(value)) ReplaceNumber(item, from, to);
  }
  if (value.is_object()) {
    for (Json::Member& member : EditableObject(value)) ReplaceNumber(member.second, from, to);
  }
}

}  // namespace lodger::fuzz
