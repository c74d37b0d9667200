/*
 * call.c
 *		The SQL function haul.transfer(): a load whose input is a query.
 *
 *		another server --------------------------------> load
 *		this one -------> extract ----> temporary file --> load
 *		either ---------> output file and its manifest --> load
 *
 * A query on this server has ended before the load starts.  So it can use parallel
 * workers, which a statement that writes cannot, and it never sees the new rows.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "miscadmin.h"
#include "utils/guc.h"

#include "common/arguments.h"
#include "common/document.h"
#include "common/settings.h"
#include "extract/extract.h"
#include "io/disk.h"
#include "io/paths.h"
#include "load/request.h"
#include "transfer/fetch.h"
#include "transfer/passage.h"
#include "transfer/relay.h"

typedef enum Argument
{
	ARG_QUERY = HAUL_ARG_INPUT,
	ARG_SERVER = HAUL_FIRST_OWN_ARGUMENT,
	ARG_OUTPUT_FILE,
	ARG_KEEP_OUTPUT,
	ARG_IF_EXISTS,
	NUMBER_OF_ARGUMENTS
} Argument;

typedef struct Transfer
{
	HaulLoadRequest *load;
	const char *query;
	const char *server;		 /* or NULL */
	const char *output_file; /* or NULL */
	bool keeps_output;
	Jsonb *file_options;

	HaulExtractRequest extract;
	HaulPassage passage;
	HaulSpoolRange unread; /* pieces of whole records, each after its length */
	int left_of_piece;
	int64 supplied;
	int64 record_end;
	List *notes;
} Transfer;

static void
read_output_file(FunctionCallInfo fcinfo, Transfer *transfer)
{
	char *path = haul_path_for_run(haul_argument_string(fcinfo, ARG_OUTPUT_FILE),
								   transfer->load->run_id);
	Jsonb *options = haul_document_options(transfer->load->options);
	const HaulRights *reading;
	struct stat status;

	transfer->output_file = path;
	transfer->keeps_output =
		!PG_ARGISNULL(ARG_KEEP_OUTPUT) && PG_GETARG_BOOL(ARG_KEEP_OUTPUT);
	transfer->extract.destination = (HaulDestination){
		.paths = path != NULL ? list_make1(path) : NIL,
		.if_exists = haul_argument_choice(fcinfo, ARG_IF_EXISTS, "if_exists",
										  haul_if_exists_choices),
		.is_durable = transfer->keeps_output};
	if (path == NULL && transfer->keeps_output)
		haul_argument_refuse("\"keep_output\" needs an \"output_file\"");
	if (path == NULL)
		return;

	reading = haul_rights_of(GetUserId(), HAUL_READ, NULL);
	haul_rights_check(haul_rights_of(GetUserId(), HAUL_WRITE, NULL), path);
	haul_rights_check(reading, path);
	if (haul_disk_stat(reading, path, &status) == 0 && !S_ISREG(status.st_mode))
		haul_argument_refuse(
			"\"output_file\" must be a regular file, since it is read again");
	if (!haul_manifest_is_wanted(options) ||
		haul_document_member(options, "spreadsheet") != NULL)
		haul_argument_refuse(
			"an \"output_file\" is always written with a manifest, and for loading");
	haul_outputs_check(&transfer->extract.destination);

	transfer->file_options =
		haul_spec_select_options(options, HAUL_FOR_WRITING | HAUL_FOR_BOTH);
	transfer->load->options = haul_spec_select_options(options, HAUL_FOR_READING);
}

/* It fails now if the load would. */
static HaulSpec *
specify_file(void *argument, TupleDesc values)
{
	const Transfer *transfer = argument;

	haul_told_input_fit(transfer->load,
						&(HaulTold){{"the query", haul_spec_usual_fields(values)}});
	return haul_passage_specify_file(values, transfer->file_options,
									 transfer->output_file);
}

static HaulSpec *
specify_passage(void *argument, TupleDesc values)
{
	Transfer *transfer = argument;
	TupleDesc fields = haul_spec_usual_fields(values);

	if (haul_document_member(haul_document_options(transfer->load->options),
							 "encoding") != NULL)
		haul_argument_refuse(
			"option \"encoding\" needs a \"server\" or an \"output_file\"");
	transfer->passage = haul_passage_choose(transfer->load, fields, true, NULL);
	return haul_spec_create(
		values, fields,
		haul_document_without(transfer->passage.told.options, "empty_rows"), NULL);
}

static HaulOutputs *
extract_here(Transfer *transfer)
{
	HaulExtractResult result;

	transfer->extract.query = haul_query_read(transfer->query);
	transfer->extract.workers = transfer->load->workers;
	transfer->extract.specify =
		transfer->output_file != NULL ? specify_file : specify_passage;
	transfer->extract.argument = transfer;
	result = haul_extract_run(&transfer->extract);
	transfer->notes = result.notes;
	return result.outputs;
}

static HaulOutputs *
relay_from_server(Transfer *transfer)
{
	HaulFetchedRow row;
	HaulFetch *fetch = haul_fetch_prepare(transfer->server, transfer->query, &row);
	HaulSpec *spec = specify_file(transfer, haul_spec_usual_fields(row.fields));
	bool is_binary = row.may_be_binary && row.encoding == NULL;
	HaulOutputs *outputs =
		haul_relay_run(haul_fetch_start(fetch, is_binary, transfer->load->workers),
					   haul_passage_options(is_binary, row.encoding), spec,
					   &transfer->extract.destination);

	transfer->notes = haul_fetch_finish(fetch);
	return outputs;
}

static HaulLoadResult
through_output_file(Transfer *transfer)
{
	HaulOutputs *outputs =
		transfer->server != NULL ? relay_from_server(transfer) : extract_here(transfer);

	if (!transfer->keeps_output)
		haul_outputs_withdraw(outputs);
	transfer->load->sources = haul_sources_from_names(
		list_make1(haul_path_of_manifest(transfer->output_file)));
	haul_told_input_use_manifest(transfer->load);
	return haul_load_run(transfer->load);
}

static void
take_from_spool(HaulSpoolRange *unread, void *out, int size)
{
	haul_spool_read(unread->spool, unread->start, out, size);
	unread->start += size;
}

/* A HaulReadFunction. */
static int
read_spool(void *argument, char *buffer, int size)
{
	Transfer *transfer = argument;
	HaulSpoolRange *unread = &transfer->unread;

	CHECK_FOR_INTERRUPTS();
	if (unread->start == unread->end)
		return 0;
	if (transfer->left_of_piece == 0)
		take_from_spool(unread, &transfer->left_of_piece, sizeof(int));

	size = Min(size, transfer->left_of_piece);
	take_from_spool(unread, buffer, size);
	transfer->left_of_piece -= size;
	transfer->supplied += size;

	/* The last piece may be a trailer, which is no record. */
	if (transfer->left_of_piece == 0 && unread->start < unread->end)
		transfer->record_end = transfer->supplied;
	return size;
}

static HaulLoadResult
through_spool(Transfer *transfer)
{
	HaulSpool *spool = transfer->extract.destination.spool = haul_spool_create();
	HaulLoadResult result;

	extract_here(transfer);
	transfer->unread = haul_spool_from(spool, 0);
	transfer->load->sources =
		haul_sources_from_function(read_spool, transfer, "the query");
	transfer->load->sources->items[0].record_end = &transfer->record_end;
	transfer->load->sources->total_size = haul_spool_size(spool);
	haul_told_input_apply(transfer->load, &transfer->passage.told);
	result = haul_load_run(transfer->load);
	haul_spool_close(spool);
	return result;
}

static HaulLoadResult
from_server(Transfer *transfer)
{
	HaulFetchedRow row;
	HaulFetch *fetch = haul_fetch_prepare(transfer->server, transfer->query, &row);
	HaulLoadResult result;

	transfer->passage =
		haul_passage_choose(transfer->load, haul_spec_usual_fields(row.fields),
							row.may_be_binary, row.encoding);
	transfer->load->sources =
		haul_fetch_start(fetch, transfer->passage.is_binary, transfer->load->workers);
	haul_told_input_apply(transfer->load, &transfer->passage.told);
	result = haul_load_run(transfer->load);
	transfer->notes = haul_fetch_finish(fetch);
	return result;
}

static HaulLoadResult
drive(FunctionCallInfo fcinfo, HaulLoadRequest *request)
{
	Transfer *transfer = palloc(sizeof(Transfer));
	int settings = NewGUCNestLevel();
	HaulLoadResult result;

	*transfer = (Transfer){request, haul_argument_string(fcinfo, ARG_QUERY),
						   haul_argument_string(fcinfo, ARG_SERVER)};
	if (transfer->query == NULL)
		haul_argument_refuse("\"query\" cannot be null");
	if (haul_query_is_name(transfer->query))
		transfer->query =
			psprintf("SELECT * FROM %s", haul_query_quote_name(transfer->query));
	read_output_file(fcinfo, transfer);
	haul_load_claim_target(request);

	haul_settings_allow_largest_records(GUC_ACTION_SAVE);
	result = transfer->output_file != NULL ? through_output_file(transfer) :
			 transfer->server != NULL	   ? from_server(transfer) :
											 through_spool(transfer);
	AtEOXact_GUC(true, settings);

	result.notes = list_concat(transfer->notes, result.notes);
	return result;
}

PG_FUNCTION_INFO_V1(haul_transfer);

Datum
haul_transfer(PG_FUNCTION_ARGS)
{
	return haul_request_serve(fcinfo, "transfer", NUMBER_OF_ARGUMENTS, drive);
}
