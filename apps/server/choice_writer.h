// What OpenAI's chat and text completions share: a list of choices, whole or in chunks.
#pragma once

#include <string>
#include <vector>

#include "server/fields.h"
#include "server/generation.h"

namespace lodger::app::server {

// The keys that both routes have.
Order ReadChoiceOrder(Fields& body, const ServedModel& model);

class ChoiceWriter : public Writer {
 public:
  std::string Add(const Delta& delta) final;
  std::string Finish(const Tally& total) final;
  std::string Fail(const ApiError& error) final;

 protected:
  // Reads "stream_options".
  ChoiceWriter(Fields& body, const Order& order, const ServedModel& model, std::string_view id_prefix,
               std::string_view object);

  bool stream() const { return stream_; }
  // Adds the route's own members to a choice. Unless streaming, `delta` is all of it.
  virtual void Describe(const Delta& delta, bool first, JsonObject& choice) = 0;

 private:
  std::string ChoiceJson(const Delta& delta, bool first);

  bool stream_;
  bool include_usage_ = false;
  JsonObject head_;
  std::vector<bool> begun_;
  std::vector<Delta> wholes_;
};

}  // namespace lodger::app::server
