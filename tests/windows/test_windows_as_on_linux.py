"""Tests of the Linux command that hold unchanged. Importing one makes it run with this folder's `lodger`."""

# ruff: noqa: F401
from tests.cli.test_commands import (
    test_a_template_file_takes_variables_and_keeps_numbers,
    test_bench,
    test_perplexity_scores_the_second_half_of_each_window,
    test_tokenize_reads_its_input_byte_for_byte,
)
from tests.cli.test_doctor import (
    test_a_bad_variable_is_named,
    test_a_sound_machine_is_described,
    test_it_agrees_with_the_kernel_about_the_cpu_and_the_memory,
    test_it_downloads_no_weights,
)
from tests.cli.test_hub_cache import (
    test_a_cached_model_runs_without_the_hub,
    test_list_and_rm,
    test_only_pull_moves_to_a_new_commit,
)
from tests.cli.test_hub_downloads import (
    test_a_broken_connection_is_resumed,
    test_a_fault_that_lasts_leaves_no_model,
    test_a_hub_out_of_reach,
    test_names_from_the_hub_cannot_leave_the_cache,
    test_proxy,
    test_pull_repairs_a_damaged_file,
    test_quant_picks_a_file,
    test_run_fetches_only_what_the_model_needs,
    test_shards,
    test_the_token_file_as_notepad_saves_it,
    test_the_token_goes_to_the_hub_and_not_where_it_redirects,
    test_two_pulls_at_once_download_once,
)
from tests.cli.test_input_files import (
    test_a_saved_file_gives_the_clean_files_result,
    test_random_text_survives_utf_16,
)
from tests.cli.test_run import test_cache_options, test_json_has_the_models_own_numbers
from tests.cli.test_usage import (
    test_a_damaged_model_is_a_failure,
    test_a_missing_model_gets_a_hint,
    test_a_reader_that_leaves_ends_the_command_quietly,
)
