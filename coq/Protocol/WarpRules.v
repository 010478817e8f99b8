(** What makes the rules about warp operations valid. *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Import Kernel.Safety Arith.Bits Proof.GeneratorSound Proof.Logs Protocol.Warps.
From Cuq Require Import Protocol.Meaning.
Import ListNotations.
Local Open Scope Z_scope.

Section Warps.
  Context {k descriptions counters S} (given : set_up k descriptions counters S).
  Context {W : world} (all_real : real S W).
  Local Notation X := (run S).
  Local Notation G := (graph_of X).
  Local Notation says := (states S W).

  Let runs_ := executed _ _ _ _ given.
  Let converges_ := converges _ _ _ _ given.

  Lemma says_group mask what i :
    amount S Collective (W i) = collective_code what /\ amount S Mask (W i) = mask <->
    arrives_in (Lanes mask what) (act X (W i)) = true.
  Proof.
    cbn [amount of_action]. destruct (act X (W i)) as [| | ? [| other kind] | | | |]; try (now destruct what).
    cbn [arrives_in]. destruct (group_eq_dec _ _) as [[= -> ->] | different]; [easy|]. split; [| easy].
    intros [same ->]. destruct different. f_equal.
    destruct what, kind; unfold collective_code in same; (reflexivity || lia || (f_equal; lia)).
  Qed.

  Lemma says_listed marks i : says (selected (Marked marks) i) <-> listed marks (act X (W i)) = true.
  Proof.
    cbn [selected]. unfold listed. rewrite states_any, Exists_map, Exists_exists, existsb_exists.
    assert (each : forall m, says (bears m i) <-> marked m (act X (W i)) = true).
    { intros m. rewrite says_bears. unfold marked. destruct (mark_of _); [rewrite Pos.eqb_eq|]; split; congruence. }
    split; intros (m & ? & ?%each); eauto.
  Qed.

  Lemma visits_to_value marks i : value S W (visits_to marks i) = total_visits marks (past_of X (W i)).
  Proof. induction marks as [| m marks step]; [reflexivity|]. exact (f_equal (Z.add _) step). Qed.

  Lemma says_has_bit bits rank : says (has_bit bits rank) <-> Z.testbit (value S W bits) (value S W rank mod 32) = true.
  Proof. apply bit_test. Qed.

  Lemma value_offered mask what e : comes_to X mask what e -> amount S Value e = offer_at X e.
  Proof. intros (? & ? & ? & action). unfold amount, offer_at, act. now rewrite action. Qed.

  Lemma exchanged_valid mask what w a i b :
    comes_to X mask what (W a) -> comes_to X mask what (W b) -> together X mask what (W a) (W b) ->
    po G (W a) (W i) -> Forall says (exchanged what w a i b).
  Proof.
    intros mine theirs met order. destruct (goes_on k X runs_ _ _ _ _ mine order) as [v got].
    assert (result : amount S Result (W a) = v) by (cbn [amount]; now rewrite got).
    pose proof (value_offered _ _ _ mine) as own. pose proof (value_offered _ _ _ theirs) as offered.
    assert (vote : what = CBallot \/ what = CMatch -> 0 <= v < 2 ^ 32 /\
      (forall e, comes_to X mask what (W e) -> together X mask what (W a) (W e) ->
         chooses what (offer_at X (W a)) (offer_at X (W e)) = true -> says (has_bit (Of Result a) (Of Rank e))) /\
      (says (is Departs b) -> chooses what (offer_at X (W a)) = chooses what (offer_at X (W b)) -> says (same Result b a))).
    { intros votes. destruct (vote_bits k X runs_ converges_ _ _ votes _ _ mine got) as [range bits].
      split; [assumption|]. split.
      - intros e ? ? ?. apply says_has_bit. cbn [value]. rewrite result. apply bits. now exists (W e).
      - cbn [states is has same value]. rewrite result. cbn [amount].
        destruct (result_of X (W b)) eqn:also; [intros _ alike | discriminate].
        symmetry. exact (votes_agree k X runs_ converges_ _ _ votes _ _ _ _ mine theirs met alike got also). }
    destruct what; try now constructor.
    - constructor; [| easy]. intros known%(says_precedes given all_real). apply (says_precedes given all_real).
      apply cause_or_same_step with (W a); [apply cause_or_same_step with (W b)|]; auto.
      do 3 right. exists (Lanes mask CSync). split; [reflexivity|].
      split; apply (together_joins k X runs_ converges_); auto. now destruct met as (? & ? & ?).
    - constructor; [| easy]. cbn [states value apply_binary]. rewrite result, offered. intros source.
      destruct (result_yielded k X runs_ converges_ _ _ _ _ mine got) as (offers & lane & [s action] & yielded & _ & members).
      apply yielded, members. exists (W b). split; [| easy]. f_equal. revert source. cbn [amount]. unfold act.
      now rewrite action.
    - destruct vote as (range & bit & agree); [auto|].
      repeat apply Forall_cons; [cbn [states value]; lia .. | | | now intros []; apply agree | easy];
        intros chosen; apply bit; try easy; apply truth_spec; [rewrite <- own | rewrite <- offered]; exact chosen.
    - destruct vote as (range & bit & agree); [auto|].
      repeat apply Forall_cons; [cbn [states value]; lia .. | | | | easy].
      + intros _. apply bit; try easy. apply Z.eqb_refl.
      + intros chosen. apply bit; try easy. apply Z.eqb_eq. now rewrite <- own, <- offered.
      + intros [? chosen]. apply agree; [assumption|]. rewrite <- own, <- offered. exact (f_equal _ chosen).
  Qed.

  Lemma received_valid a i s x m : Exists (Forall says) (received k descriptions a i s x m).
  Proof.
    unfold received. destruct (sole_writer _ _ _) eqn:sole; [| now left].
    destruct (states_or_not S W (bears m i)) as [here%says_bears |]; [right | left; now repeat constructor].
    destruct (symbols_right _ _ _ _ given _ (all_real i))
      as (d & past & now & found & [same _ earlier_ _] & true_to%Forall_inv & actions_ & action & rest & logged).
    unfold act in here. rewrite action, <- (sample_mark _ _ true_to) in here.
    apply Exists_map, Exists_exists. exists d. split.
    { apply filter_In. unfold marked. now rewrite same, here, Pos.eqb_refl. }
    destruct (term_of _ _) as [e|] eqn:term; constructor; [| easy].
    apply (term_of_eval _ _ _ _ _ _ _ earlier_) in term.
    apply (result_kept _ s x _ _ _ _ _ sole) in logged; [| intros leaves; now rewrite leaves in here].
    intros [thread%(says_same_thread given all_real) last]. cbn [states value amount apply_binary] in last.
    unfold keeps_result in logged. rewrite actions_, <- last in logged. specialize (logged ltac:(lia)).
    assert (got : result_of X (W a) = Some (get (on_entry now) x)).
    { destruct (trace_around _ _ _ action) as (after & whole & _). unfold result_of, action_at.
      cbn [thread_of index_of]. replace (Z.to_nat _) with (Datatypes.S (index_of (W a))) in logged by lia.
      now rewrite thread, whole, nth_error_app1, logged by (apply nth_error_Some; now rewrite logged). }
    cbn [states is has value amount]. unfold seen_by. now rewrite got, term.
  Qed.

  (** The marks count the arrivals in [g] before [e], and tell whether [e] is one, or some event belies them. *)
  Lemma marks_count g marks e : NoDup marks -> happens G e ->
    total_visits marks (past_of X e) = Z.of_nat (turn X g e) /\ arrives_in g (act X e) = listed marks (act X e) \/
    exists x, happens G x /\ arrives_in g (act X x) <> listed marks (act X x).
  Proof.
    intros distinct real_. destruct (bool_dec (arrives_in g (act X e)) (listed marks (act X e))); [| eauto].
    destruct (counted_by_marks g marks (past_of X e) distinct) as [| (a & found & stray)]; [auto | right].
    destruct (In_nth_error (trace X (thread_of e)) a) as [j action].
    { rewrite <- (firstn_skipn (index_of e)). apply in_or_app. auto. }
    exists (Event (thread_of e) j). rewrite happens_action. unfold act, action_at. simpl. rewrite action. eauto.
  Qed.
End Warps.
